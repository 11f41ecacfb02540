/* Carries the connections that come to a listener of the host's into a sandbox. */
#pragma once

#include "sandbox/errand.h"

/* Further ones wait their turn. */
#define PUBLISHER_OPEN_MAX 256

struct publisher;

/* Neither may free the publisher. */
struct publisher_hooks {
    /* As errand_connect(), or NULL if there is no sandbox to ask. */
    struct errand *(*connect)(void *owner, uint16_t port, errand_done *done, void *context);
    void (*used)(void *owner); /* bytes have moved; may be NULL */
    void *owner;
};

/* Borrows `listener`, which does not block. A connection that nothing inside takes is reset. */
int publisher_new(struct event_base *events, int listener, uint16_t port,
                  const struct publisher_hooks *hooks, struct publisher **out, struct err *err);
/* Resets the connections that are left. Accepts NULL. */
void publisher_free(struct publisher *publisher);
size_t publisher_count_open(const struct publisher *publisher);
