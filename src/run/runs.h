/* The runs of one engine: which are under way, and what they share. */
#pragma once

#include "io/workers.h"
#include "run/index_cache.h"

struct runs;
struct runs_entry;
struct session;

/* The index of a large workspace is kept until it has been idle that long; with 0, none is. */
struct runs *runs_new(struct event_base *events, struct workers *workers, uint64_t idle_ms);
void runs_free(struct runs *runs);

/* `session` is the one that the run is a step of, or NULL. `cancel` must not leave at once. */
struct runs_entry *runs_enter(struct runs *runs, const struct session *session,
                              void (*cancel)(void *context), void *context);
void runs_leave(struct runs *runs, struct runs_entry *entry);
unsigned runs_count(const struct runs *runs);
void runs_cancel_all(struct runs *runs);
void runs_cancel_steps(struct runs *runs, const struct session *session);

void runs_charge(struct runs *runs, const char *tenant, uint64_t cpu_us);
/* What the records of that tenant have been charged with, in all. */
uint64_t runs_cpu_us(const struct runs *runs, const char *tenant);

struct event_base *runs_events(const struct runs *runs);
struct workers *runs_workers(const struct runs *runs);
/* NULL if none are kept. */
struct index_cache *runs_indexes(const struct runs *runs);
