#include "run/runs.h"

#include "base/layer.h"
#include "base/mem.h"
#include "io/loop.h"
#include "run/accounts.h"

#include <sys/queue.h>

/* We look for idle indexes this many times in one idle period. */
#define IDLE_STEPS 10

struct runs_entry {
    LIST_ENTRY(runs_entry) link;
    const struct session *session;
    void (*cancel)(void *context);
    void *context;
};

struct runs {
    struct event_base *events;
    struct workers *workers;
    LIST_HEAD(, runs_entry) all;
    unsigned count;
    struct accounts *accounts;
    struct index_cache *indexes; /* or NULL */
    uint64_t idle_ms;
    struct event *tidy;
};

static void expire_indexes(void *context)
{
    const struct runs *runs = context;
    index_cache_expire(runs->indexes, runs->idle_ms);
}

static void on_tidy(int fd, short what, void *context)
{
    (void)fd, (void)what;
    struct runs *runs = context;
    if (!index_cache_is_empty(runs->indexes))
        workers_add(runs->workers, (struct chore){expire_indexes, NULL, runs});
}

struct runs *runs_new(struct event_base *events, struct workers *workers, uint64_t idle_ms)
{
    struct runs *runs = mem_alloc(sizeof *runs);
    *runs = (struct runs){events, workers, .indexes = idle_ms ? index_cache_new() : NULL,
                          .idle_ms = idle_ms};
    runs->accounts = accounts_new();
    runs->tidy = loop_event(events, -1, EV_PERSIST, on_tidy, runs);
    if (idle_ms && idle_ms != UNLIMITED)
        loop_set_timer(runs->tidy, idle_ms / IDLE_STEPS + 1);
    return runs;
}

void runs_free(struct runs *runs)
{
    loop_drop(&runs->tidy);
    workers_finish(runs->workers);
    index_cache_free(runs->indexes);
    accounts_free(runs->accounts);
    free(runs);
}

struct runs_entry *runs_enter(struct runs *runs, const struct session *session,
                              void (*cancel)(void *context), void *context)
{
    struct runs_entry *entry = mem_alloc(sizeof *entry);
    *entry = (struct runs_entry){.session = session, .cancel = cancel, .context = context};
    LIST_INSERT_HEAD(&runs->all, entry, link);
    runs->count++;
    return entry;
}

void runs_leave(struct runs *runs, struct runs_entry *entry)
{
    LIST_REMOVE(entry, link);
    runs->count--;
    free(entry);
}

unsigned runs_count(const struct runs *runs)
{
    return runs->count;
}

void runs_cancel_all(struct runs *runs)
{
    for (struct runs_entry *entry = LIST_FIRST(&runs->all); entry; entry = LIST_NEXT(entry, link))
        entry->cancel(entry->context);
}

void runs_cancel_steps(struct runs *runs, const struct session *session)
{
    for (struct runs_entry *entry = LIST_FIRST(&runs->all); entry; entry = LIST_NEXT(entry, link))
        if (entry->session == session)
            entry->cancel(entry->context);
}

void runs_charge(struct runs *runs, const char *tenant, uint64_t cpu_us)
{
    accounts_add(runs->accounts, tenant, cpu_us);
}

uint64_t runs_cpu_us(const struct runs *runs, const char *tenant)
{
    return accounts_cpu_us(runs->accounts, tenant);
}

struct event_base *runs_events(const struct runs *runs)
{
    return runs->events;
}

struct workers *runs_workers(const struct runs *runs)
{
    return runs->workers;
}

struct index_cache *runs_indexes(const struct runs *runs)
{
    return runs->indexes;
}
