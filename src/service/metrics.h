/* Counts, and their Prometheus text. No label's value comes from a client. */
#pragma once

#include "engine/engine.h"

#define METRICS_BUCKETS 18
/* Room for the values of any one label. */
#define METRICS_VALUES 16
#define METRICS_REPEATS 256

struct server;

struct histogram {
    uint64_t counts[METRICS_BUCKETS + 1];
    uint64_t sum_us;
};

/* Code that has been run lately, by agent. */
struct repeat {
    uint64_t hash;
    uint64_t since_ms;
    unsigned count;
};

struct tenant_metrics {
    uint64_t runs[METRICS_VALUES];
    uint64_t limits[METRICS_VALUES];
    uint64_t denials[METRICS_VALUES];
    uint64_t throttled;
    uint64_t warm;
    uint64_t with_violations;
    uint64_t with_large_output;
    uint64_t nonzero_exits;
    uint64_t loops;
    uint64_t audit_failures;
    uint64_t start_failures;
    struct histogram duration, queue;
    struct repeat repeats[METRICS_REPEATS];
};

struct server_metrics {
    uint64_t problems[METRICS_VALUES];
    uint64_t rotations;
    uint64_t forwarded;
    bool reload_failed;
};

void metrics_observe(struct histogram *histogram, uint64_t us);
void metrics_count_outcome(struct tenant_metrics *metrics, const struct outcome *outcome);
void metrics_count_problem(struct server_metrics *metrics, int status);
void metrics_write(const struct server *server, struct buf *text);
