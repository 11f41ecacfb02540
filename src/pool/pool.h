/* The sandboxes of one policy, and the spares that wait for its next runs. */
#pragma once

#include "audit/open_logs.h"
#include "pool/template.h"

struct pool_order {
    const char *tenant;
    struct policy *policy;
    const struct strlist *inherited; /* as in a request */
    const char *program;             /* from language_locate(), or NULL */
    bool persistent;                 /* for sessions */
    bool unchecked;                  /* only to be described: `require` need not hold */
};

struct pool {
    TAILQ_ENTRY(pool) link;
    struct engine *engine;
    unsigned references;
    bool retired;
    uint64_t used_ms;
    char *key;

    struct policy *policy;
    struct ledger *ledger;
    struct zone *zone;
    struct interpreter *interpreter; /* NULL where the host has none, */
    struct err no_interpreter;       /* for this reason */
    struct strlist changeable;       /* from host_writes_gather() */
    struct layout layout;
    json_t *isolation[2]; /* cold, warm */
    struct strlist early; /* the variables that its interpreters start with */
    struct strlist late;  /* the policy's others */
    bool has_templates;
    struct template_recipe recipe;
    TAILQ_HEAD(, shelf) shelves;
};

/* Finds or makes the pool, and holds it. Fails as engine_submit() does. */
int pool_get(struct engine *engine, const struct pool_order *order, struct pool **out,
             struct err *err);
struct pool *pool_hold(struct pool *pool);
void pool_release(struct pool *pool);

/* A sandbox for the caller to keep, which may not be ready yet. With `python`, it is a fork of the
 * template that suits `code` best, if one is ready. */
int pool_take(struct pool *pool, bool python, struct bytes code, struct sandbox **out,
              struct err *err);
/* Starts the plain template, so that the first run finds a spare. */
void pool_warm_up(struct pool *pool);
/* Asks for spares to be made, once the loop has seen to what is waiting now. */
void pool_restock_soon(struct engine *engine);

/* For the engine's own timers. */
void pool_restock_all(struct engine *engine);
void pool_retire_idle(struct engine *engine, uint64_t idle_ms);
