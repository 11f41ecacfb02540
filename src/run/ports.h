/* Connections from a caller to what listens in a box. The first to each port leaves an audit
 * record.
 */
#pragma once

#include "audit/tags.h"
#include "sandbox/errand.h"

struct box;
struct pool;
struct ports;

/* All is borrowed. */
struct ports_owner {
    const struct pool *pool;
    struct box *box;
    const char *agent_id;   /* may be NULL */
    const char *session_id; /* one of these two is NULL */
    const char *request_id;
    struct tags tags;
};

struct ports *ports_new(const struct ports_owner *owner);
/* Errands and connections go on. Accepts NULL. */
void ports_free(struct ports *ports);
/* As errand_connect(). */
struct errand *ports_connect(struct ports *ports, uint16_t port, errand_done *done, void *context);
