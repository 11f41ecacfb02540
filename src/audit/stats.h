/* Counting in constant memory. */
#pragma once

#include "audit/entry.h"

/* Sixteen bins to each doubling, from 0.01 ms to four months: a quantile is right to about 2%. */
#define STATS_BINS 640

/* What is known of a number of records. */
struct stats {
    uint64_t runs;
    uint64_t failed;
    uint64_t by_status[STATUS_COUNT];
    uint64_t timed; /* those that ran, and have a duration */
    uint32_t bins[STATS_BINS];
};

void stats_count(struct stats *stats, const struct entry *entry);
/* `sign` is 1 to add, -1 to take away. */
void stats_merge(struct stats *into, const struct stats *other, int sign);
/* Milliseconds, or -1 if nothing was timed. */
double stats_quantile(const struct stats *stats, double fraction);
