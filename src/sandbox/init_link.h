/* The engine's end of the control socket of one sandbox's init. */
#pragma once

#include "sandbox/order.h"

#include <event2/event.h>

struct init_link;

/* Each may free the link. */
struct init_link_hooks {
    /* What it leaves of `fds` is closed. */
    void (*report)(void *context, struct report *report, int fds[READY_FDS]);
    /* -EPIPE once the init has hung up; -EBADMSG if we had no room for a report's descriptors. */
    void (*unreadable)(void *context, int code);
    void (*overdue)(void *context);
    void (*gone)(void *context);
};

/* Borrows `hooks`. Gives the init's end in `*peer`. NULL with errno set on failure. */
struct init_link *init_link_new(struct event_base *events, const struct init_link_hooks *hooks,
                                void *context, int *peer);
/* Accepts NULL. */
void init_link_free(struct init_link *link);
struct event_base *init_link_events(const struct init_link *link);

/* Listens, and calls `overdue` if the init is silent for `ms`, which may be UNLIMITED. */
void init_link_expect(struct init_link *link, uint64_t ms);
/* With `fd`, unless that is -1. It never waits. -EPIPE if the init no longer listens. */
int init_link_send(struct init_link *link, const struct report *report, int fd);
/* The same, for a report that is answered on `*socket`, which this may take. It waits its turn,
 * so that no crowd of them leaves init_link_send() without room to stop or guard the sandbox. */
int init_link_send_errand(struct init_link *link, const struct report *report, int *socket);
/* Calls the hook now for the next report, if one of this kind is waiting, and says so. */
bool init_link_take(struct init_link *link, enum report_kind kind);

/* Hangs up, and calls `gone` when the process of `pidfd` has ended. With -1 it never does. */
void init_link_close(struct init_link *link, int pidfd);
bool init_link_is_open(const struct init_link *link);
