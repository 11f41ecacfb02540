/* Who is calling, and what they have under way. */
#pragma once

#include "service/config.h"
#include "service/metrics.h"

#include <sys/queue.h>

struct tenant {
    struct tenant *next;
    struct server *server;
    char *name;                         /* NULL for the owner of a server that has no tenants */
    const struct tenant_config *config; /* NULL once a reload has dropped the tenant */
    struct quota quota;
    struct tenant_metrics metrics;

    TAILQ_HEAD(, job) queue;
    uint64_t queued;
    uint64_t running;
    uint64_t last_turn;
    double allowance; /* runs that runs_per_minute has left */
    uint64_t allowance_ms;

    uint64_t open_calls;
    uint64_t buffered_bytes;
    LIST_HEAD(, run_call) cancellable;
    struct early_cancels *early_cancels;
};

/* Makes the server's tenants those of its config. Those that stay keep their queues and counts. */
void tenants_update(struct server *server);
void tenants_free(struct server *server);
struct tenant *tenant_by_name(const struct server *server, const char *name);
/* `authorization` is that header's value, or NULL. On a server without tokens all are the owner. */
struct tenant *tenant_authenticate(const struct server *server, const char *authorization);
/* Is the bearer token among these hashes? */
bool tenant_token_matches(const struct strlist *hashes, const char *authorization);
