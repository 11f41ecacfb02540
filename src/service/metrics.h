/* Counts, and their Prometheus text. No label's value comes from a client. */
#pragma once

#include "engine/engine.h"

#define METRICS_BUCKETS 18
/* Room for the values of any one label. */
#define METRICS_VALUES 16
#define METRICS_REPEATS 256

struct histogram {
    uint64_t counts[METRICS_BUCKETS + 1];
    uint64_t sum;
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
    uint64_t running, queued;
    struct histogram duration, queue, peak_memory;
    struct repeat repeats[METRICS_REPEATS];
};

struct metrics_of_tenant {
    const char *name; /* NULL for the owner */
    const struct tenant_metrics *metrics;
    uint64_t cpu_us;
};

/* A metric with no label. */
struct metrics_figure {
    const char *name, *type;
    uint64_t value;
    const char *help;
};

void metrics_observe(struct histogram *histogram, uint64_t us);
void metrics_count_outcome(struct tenant_metrics *metrics, const struct outcome *outcome);

void metrics_write_heading(struct buf *text, const char *name, const char *type, const char *help);
void metrics_write_figures(struct buf *text, const struct metrics_figure *figures, size_t count);
void metrics_write_tenants(struct buf *text, const struct metrics_of_tenant *tenants, size_t count);
void metrics_write_process(struct buf *text);
