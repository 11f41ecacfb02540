/* Gets a new session its pool, and a box whose supervisor has started. */
#pragma once

#include "pool/pools.h"

/* Called once, never from within opening_start(). It takes over `box`, and a hold on `pool`. With
 * neither, `err` says why. */
struct opening_reply {
    void (*opened)(void *context, struct pool *pool, struct box *box, const struct err *err);
    void *context;
};

/* `env` is the session's own, over the policy's. */
void opening_start(struct event_base *events, struct pools *pools, const struct pool_order *order,
                   const struct strlist *env, struct opening_reply reply);
