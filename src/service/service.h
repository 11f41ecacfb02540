/* An engine that is shared: its configuration, its tenants and their queue. It knows no protocol.
 */
#pragma once

#include "io/workers.h"
#include "service/tenant.h"

struct service;

struct service_options {
    struct event_base *events;
    /* Reads the configuration afresh, at each rotation. NULL keeps the first one. */
    int (*reload)(void *context, struct config *next, struct err *err);
    void (*reloaded)(void *context); /* that one is now in force; may be NULL */
    void *context;
};

/* Takes over the config, even if it fails. Checks that each tenant's policy can run here. */
int service_new(const struct service_options *options, struct config *config, struct service **out,
                struct err *err);
/* Refuses new work as ERR_STOPPING, and rotates no more. */
void service_close(struct service *service);
/* After that, where sessions.on_shutdown says so: as engine_pause_sessions(). */
bool service_pause_sessions(struct service *service);
/* Ends all that is queued or under way as `cancelled`. Then its tenants are only for ending calls.
 */
void service_stop(struct service *service);
/* Comes after service_stop(). */
void service_free(struct service *service);

/* The address stays the same, and a rotation changes what is there. */
const struct config *service_config(const struct service *service);
/* For what a protocol must not do on the loop. service_stop() finishes their chores. */
struct workers *service_workers(const struct service *service);
/* Reloads, and replaces templates and pools. It also happens by itself, as the config says. */
void service_rotate(struct service *service);
/* Is nothing running or queued? */
bool service_is_idle(const struct service *service);
void service_write_metrics(const struct service *service, struct buf *text);

/* NULL if there is none. A `name` of NULL is the owner. */
struct tenant *service_tenant(const struct service *service, const char *name);
/* `token` may be NULL. Where there are no tokens, everyone is the owner. */
struct tenant *service_authenticate(const struct service *service, const char *token);
bool service_shows_metrics_to(const struct service *service, const char *token);
