/* Finds what deserves an operator's attention in the records of one log. */
#pragma once

#include "audit/entry.h"

enum rule {
    RULE_REJECTED,
    RULE_NONZERO_EXIT,
    RULE_SLOW,
    RULE_LARGE_OUTPUT,
    RULE_REPEATED_CODE,
    RULE_P99_LATENCY,
    RULE_ERROR_RATE,
    RULE_REJECTION_RATE,
    RULE_FAILED_ACTION,
    RULE_COUNT,
};

extern const char *const rule_names[RULE_COUNT];

/* The longest baseline, in windows. */
#define ALERTS_BASELINE_MAX 720

struct thresholds {
    uint64_t duration_ms;
    uint64_t output_bytes;
    uint64_t repeats;
    uint64_t repeat_window_ms;
    uint64_t window_ms;   /* at least a second */
    uint64_t baseline_ms; /* the period just before the window */
    double factor;
    uint64_t min_runs; /* in both, before they are compared */
    int64_t since_ms;  /* earlier records fire nothing, but count towards a baseline */
    unsigned skipped;  /* 1 << rule */
};

struct alert {
    enum rule rule;
    int64_t time_ms;
    const struct entry *entry; /* NULL for a rule about a window */
    const char *message;       /* ours alone: plain ASCII, with no quotes */
};

struct alerts;

struct alerts *alerts_new(const struct thresholds *thresholds,
                          void (*fire)(void *context, const struct alert *alert), void *context);
void alerts_free(struct alerts *alerts);
void alerts_feed(struct alerts *alerts, const struct entry *entry);
/* Compares the window that ends at the newest record with its baseline. A rule fires once, and not
 * again until it has ceased to hold. */
void alerts_compare(struct alerts *alerts);
