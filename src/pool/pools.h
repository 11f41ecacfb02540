/* The way into this folder: all of an engine's pools, with the zones, templates and spares that
 * they share, and the timers that tidy them. */
#pragma once

#include "audit/open_logs.h"
#include "io/workers.h"
#include "pool/pool.h"

struct pools;

struct pools_options {
    bool warm;
    unsigned max_spares;
    uint64_t idle_ms;
    void (*warn)(void *context, const char *text);
    void *context;
    struct workers *log_workers; /* for the audit logs; never all busy with planning */
    unsigned max_tasks;          /* as in stock_new() */
};

/* Borrowed for the call. */
struct pool_order {
    const char *tenant;
    struct policy *policy;
    const struct strlist *inherited; /* as in a request */
    const char *program;             /* from language_locate(), or NULL */
    bool persistent;                 /* for sessions */
    bool is_offline;                 /* it runs no code, so it needs no secret's value */
};

/* Called once, and within pools_get() if the pool is there already or a secret is missing. It takes
 * over a hold on `pool`; with none, `err` says why. */
struct pool_reply {
    void (*found)(void *context, struct pool *pool, const struct err *err);
    void *context;
};

struct pools *pools_new(struct event_base *events, struct workers *workers,
                        const struct pools_options *options);
/* No pool may be held, or in the making. A warm engine waits until nothing of any box is left. */
void pools_free(struct pools *pools);

void pools_get(struct pools *pools, const struct pool_order *order, struct pool_reply reply);
bool pools_are_making(const struct pools *pools);
/* Replaces all pools, templates and spares, and reopens audit sinks. Their holders go on. */
void pools_rotate(struct pools *pools);

/* The audit sinks, for what is recorded with no pool. */
struct open_logs *pools_logs(const struct pools *pools);
unsigned pools_count_spares(const struct pools *pools);
unsigned pools_count_templates(const struct pools *pools);
/* As maker_namespaces_refusal(). */
const char *pools_namespaces_refusal(const struct pools *pools);
