#include "pool/pools.h"

#include "base/clock.h"
#include "base/text.h"
#include "egress/egress.h"
#include "egress/secrets.h"
#include "io/loop.h"
#include "planner/environment.h"
#include "pool/maker.h"

#include <string.h>
#include <sys/queue.h>

/* For each tenant, so that none can push out another's. */
#define POOLS_MAX 64
/* We look for idle things this many times in one idle period. */
#define IDLE_STEPS 20

struct waiter {
    STAILQ_ENTRY(waiter) link;
    struct pool_reply reply;
};

struct entry {
    TAILQ_ENTRY(entry) link;
    struct pools *pools;
    char *key;
    struct pool *pool; /* NULL while it is in the making */
    STAILQ_HEAD(, waiter) waiters;
    uint64_t used_ms;
};

struct pools {
    struct pools_options options;
    struct host host;
    struct zones *zones;
    struct open_logs *logs;
    struct maker *maker;
    struct pool_commons commons;
    struct event *restock;
    struct event *tidy;
    TAILQ_HEAD(, entry) entries; /* the most recently used first */
    unsigned in_the_making;
};

static void retire(struct entry *entry)
{
    TAILQ_REMOVE(&entry->pools->entries, entry, link);
    if (entry->pool)
        pool_retire(entry->pool);
    free(entry->key);
    free(entry);
}

/* And those whose zone is retired. */
static void retire_idle(struct pools *pools, uint64_t idle_ms)
{
    uint64_t now = clock_ms();
    for (struct entry *entry = TAILQ_FIRST(&pools->entries), *next; entry; entry = next) {
        next = TAILQ_NEXT(entry, link);
        if (entry->pool &&
            (now - entry->used_ms >= idle_ms || zone_is_retired(pool_setup(entry->pool)->zone)))
            retire(entry);
    }
    templates_tidy(pools->commons.templates, idle_ms);
}

static void make_room(struct pools *pools, const char *tenant)
{
    unsigned count = 0;
    for (struct entry *entry = TAILQ_FIRST(&pools->entries), *next; entry; entry = next) {
        next = TAILQ_NEXT(entry, link);
        if (entry->pool && text_same(pool_setup(entry->pool)->tenant, tenant) &&
            ++count >= POOLS_MAX)
            retire(entry);
    }
}

static void on_made(void *context, struct pool_setup *setup, struct box *first,
                    const struct err *err)
{
    struct entry *entry = context;
    struct pools *pools = entry->pools;
    STAILQ_HEAD(, waiter) waiters = STAILQ_HEAD_INITIALIZER(waiters);
    STAILQ_CONCAT(&waiters, &entry->waiters);
    struct pool *pool = NULL;
    pools->in_the_making--;
    if (setup) {
        make_room(pools, setup->tenant);
        pool = entry->pool = pool_hold(pool_new(&pools->commons, setup, first));
        entry->used_ms = clock_ms();
    } else {
        retire(entry);
    }
    for (struct waiter *waiter = STAILQ_FIRST(&waiters), *next; waiter; waiter = next) {
        next = STAILQ_NEXT(waiter, link);
        waiter->reply.found(waiter->reply.context, pool ? pool_hold(pool) : NULL, err);
        free(waiter);
    }
    pool_release(pool);
}

static char *key_of(const struct pool_order *order, const struct strlist *passed)
{
    AUTO_FREE char *sources = strlist_join(&order->policy->sources, "\n");
    AUTO_FREE char *variables = strlist_join(passed, "\n");
    AUTO_FREE char *given_up = strlist_join(&order->policy->given_up, "\n");
    AUTO_FREE char *secret_files = strlist_join(&order->policy->secret_files, "\n");
    const char *proxy = order->policy->network.proxy;
    return mem_printf("%s%d%d\n%s\n%s\n%s\n%s\n%s\n%s\n%s", order->policy->hash, order->persistent,
                      order->tenant != NULL, order->tenant ? order->tenant : "",
                      order->program ? order->program : "", proxy ? proxy : "", sources, given_up,
                      secret_files, variables);
}

static struct entry *find(struct pools *pools, const char *key)
{
    struct entry *entry;
    TAILQ_FOREACH (entry, &pools->entries, link)
        if (strcmp(entry->key, key) == 0)
            break;
    if (!entry || !entry->pool || pool_is_current(entry->pool))
        return entry;
    retire(entry);
    return NULL;
}

static struct entry *start_making(struct pools *pools, const struct pool_order *order,
                                  const char *key, const struct strlist *passed)
{
    struct entry *entry = mem_alloc(sizeof *entry);
    *entry = (struct entry){
        .pools = pools, .key = mem_strdup(key), .waiters = STAILQ_HEAD_INITIALIZER(entry->waiters)};
    TAILQ_INSERT_HEAD(&pools->entries, entry, link);
    pools->in_the_making++;
    struct maker_order wanted = {order->tenant, order->policy, passed, order->program,
                                 order->persistent};
    maker_start(pools->maker, &wanted, (struct maker_reply){on_made, entry});
    return entry;
}

void pools_get(struct pools *pools, const struct pool_order *order, struct pool_reply reply)
{
    struct err err;
    if (!order->is_offline && egress_wanted(order->policy) &&
        secrets_check(order->policy, order->inherited, &err) < 0) {
        reply.found(reply.context, NULL, &err);
        return;
    }
    AUTO_STRLIST all = {0};
    AUTO_STRLIST passed = {0};
    environment_pass(order->policy, order->inherited, &all);
    environment_add_early(&passed, &all);
    AUTO_FREE char *key = key_of(order, &passed);
    struct entry *entry = find(pools, key);
    if (!entry)
        entry = start_making(pools, order, key, &passed);
    if (!entry->pool) {
        struct waiter *waiter = mem_alloc(sizeof *waiter);
        waiter->reply = reply;
        STAILQ_INSERT_TAIL(&entry->waiters, waiter, link);
        return;
    }
    entry->used_ms = clock_ms();
    TAILQ_REMOVE(&pools->entries, entry, link);
    TAILQ_INSERT_HEAD(&pools->entries, entry, link);
    reply.found(reply.context, pool_hold(entry->pool), NULL);
}

static void on_restock(int fd, short what, void *context)
{
    (void)fd, (void)what;
    struct pools *pools = context;
    retire_idle(pools, UNLIMITED);
    stock_refill(pools->commons.stock);
}

static void on_tidy(int fd, short what, void *context)
{
    struct pools *pools = context;
    uint64_t idle_ms = pools->options.idle_ms;
    stock_shrink(pools->commons.stock, idle_ms / IDLE_STEPS, idle_ms);
    zones_retire_idle(pools->zones, idle_ms);
    retire_idle(pools, idle_ms);
    on_restock(fd, what, pools);
}

static void on_change(void *context)
{
    const struct pools *pools = context;
    loop_wake(pools->restock);
}

static void on_warning(void *context, const char *text)
{
    const struct pools *pools = context;
    if (pools->options.warn)
        pools->options.warn(pools->options.context, text);
    else
        err_log("%s", text);
}

struct pools *pools_new(struct event_base *events, struct workers *workers,
                        const struct pools_options *options)
{
    struct pools *pools = mem_alloc(sizeof *pools);
    pools->options = *options;
    TAILQ_INIT(&pools->entries);
    pools->restock = loop_timer(events, on_restock, pools);
    pools->tidy = loop_event(events, -1, EV_PERSIST, on_tidy, pools);
    if (options->warm && options->idle_ms != UNLIMITED)
        loop_set_timer(pools->tidy, options->idle_ms / IDLE_STEPS + 1);
    host_probe(&pools->host);
    pools->zones = zones_new(
        &(struct zones_options){events, workers, &pools->host, !options->warm, on_change, pools});
    pools->logs = open_logs_new(options->log_workers);
    pools->commons = (struct pool_commons){
        .host = &pools->host,
        .boxes = boxes_new(events, workers),
        .templates = templates_new(events, (struct templates_hooks){on_change, on_warning, pools}),
        .stock = stock_new(options->warm ? options->max_spares : 0, options->max_tasks),
        .restock = options->warm ? pools->restock : NULL,
    };
    pools->maker = maker_new(&(struct maker_options){events, workers, &pools->host, pools->zones,
                                                     pools->commons.boxes, pools->logs,
                                                     options->warm, on_warning, pools});
    return pools;
}

void pools_free(struct pools *pools)
{
    pools_rotate(pools);
    templates_free(pools->commons.templates);
    stock_free(pools->commons.stock);
    boxes_free(pools->commons.boxes);
    /* Taking namespaces apart is slow, and a command that has its answer need not see it done. */
    zones_free(pools->zones, !pools->options.warm && maker_has_proved_namespaces(pools->maker));
    maker_free(pools->maker);
    open_logs_free(pools->logs);
    loop_drop(&pools->restock);
    loop_drop(&pools->tidy);
    free(pools);
}

bool pools_are_making(const struct pools *pools)
{
    return pools->in_the_making > 0;
}

void pools_rotate(struct pools *pools)
{
    open_logs_retire(pools->logs);
    zones_retire_idle(pools->zones, 0);
    retire_idle(pools, 0);
}

struct open_logs *pools_logs(const struct pools *pools)
{
    return pools->logs;
}

unsigned pools_count_spares(const struct pools *pools)
{
    return stock_count(pools->commons.stock);
}

unsigned pools_count_templates(const struct pools *pools)
{
    return templates_count_ready(pools->commons.templates);
}

const char *pools_namespaces_refusal(const struct pools *pools)
{
    return maker_namespaces_refusal(pools->maker);
}
