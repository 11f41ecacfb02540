#include "audit/alerts.h"

#include "audit/stats.h"
#include "audit/tally.h"
#include "base/text.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* The window moves in steps of one slice. */
#define WINDOW_SLICES 6
#define REPEAT_ROWS 32768
/* So many records in a row from before the baseline show that the clock was wrong, and was set
 * back. */
#define STRAYS_MAX 20

const char *const rule_names[RULE_COUNT] = {
    "rejected",    "nonzero_exit", "slow",           "large_output",  "repeated_code",
    "p99_latency", "error_rate",   "rejection_rate", "failed_action",
};

struct repeat {
    struct tally_row row; /* its weight is the time of the last run */
    int64_t first_ms;
    uint64_t count;
};

struct alerts {
    struct thresholds limits;
    void (*fire)(void *context, const struct alert *alert);
    void *context;
    struct tally *repeats;

    int64_t slice_ms;
    int64_t slice_count;  /* for the window and the baseline */
    struct stats *slices; /* a ring */
    int64_t newest_ms;
    unsigned strays;
    struct stats window, baseline;
    unsigned holding; /* 1 << rule */
};

struct alerts *alerts_new(const struct thresholds *thresholds,
                          void (*fire)(void *context, const struct alert *alert), void *context)
{
    struct alerts *alerts = mem_alloc(sizeof *alerts);
    *alerts = (struct alerts){*thresholds, fire, context};
    alerts->repeats = tally_new(REPEAT_ROWS, sizeof(struct repeat));
    alerts->slice_ms = (int64_t)thresholds->window_ms / WINDOW_SLICES;
    alerts->slice_count =
        WINDOW_SLICES +
        ((int64_t)thresholds->baseline_ms + alerts->slice_ms - 1) / alerts->slice_ms;
    alerts->slices = mem_alloc((size_t)alerts->slice_count * sizeof *alerts->slices);
    return alerts;
}

void alerts_free(struct alerts *alerts)
{
    tally_free(alerts->repeats);
    free(alerts->slices);
    free(alerts);
}

static PRINTF_LIKE(4, 5) void raise_alert(const struct alerts *alerts, enum rule rule,
                                          const struct entry *entry, const char *format, ...)
{
    int64_t time_ms = entry ? entry->time_ms : alerts->newest_ms;
    if (alerts->limits.skipped >> rule & 1 || time_ms < alerts->limits.since_ms)
        return;
    char message[256];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    alerts->fire(alerts->context, &(struct alert){rule, time_ms, entry, message});
}

static void check_record(const struct alerts *alerts, const struct entry *entry)
{
    const struct thresholds *limits = &alerts->limits;
    char limit[TEXT_AMOUNT_SIZE];
    double exit_code = entry_number(entry->exit_code), ms = entry_number(entry->duration_ms);
    double output = entry_number(entry->stdout_bytes) + entry_number(entry->stderr_bytes);
    if (entry->status == STATUS_REJECTED)
        raise_alert(alerts, RULE_REJECTED, entry, "the policy rejected the code");
    else if (entry_failed(entry) && exit_code > 0)
        raise_alert(alerts, RULE_NONZERO_EXIT, entry, "exit code %" PRIu64 ", status %s",
                    (uint64_t)exit_code, status_names[entry->status]);
    else if (entry_failed(entry))
        raise_alert(alerts, RULE_NONZERO_EXIT, entry, "status %s", status_names[entry->status]);
    if (ms > (double)limits->duration_ms)
        raise_alert(alerts, RULE_SLOW, entry, "took %" PRIu64 " ms, over %s", (uint64_t)ms,
                    text_duration(limit, limits->duration_ms));
    if (output > (double)limits->output_bytes)
        raise_alert(alerts, RULE_LARGE_OUTPUT, entry, "printed %" PRIu64 " bytes, over %s",
                    (uint64_t)output, text_size(limit, limits->output_bytes));
}

static void check_repeats(struct alerts *alerts, const struct entry *entry)
{
    const struct thresholds *limits = &alerts->limits;
    const struct bytes key[] = {entry->tenant, entry->agent_id, entry->code_hash};
    struct repeat *repeat = tally_find(alerts->repeats, key, COUNT_OF(key));
    if (!repeat->count ||
        llabs(entry->time_ms - repeat->first_ms) > (int64_t)limits->repeat_window_ms) {
        repeat->first_ms = entry->time_ms;
        repeat->count = 0;
    }
    repeat->row.weight = (uint64_t)entry->time_ms + 1;
    char window[TEXT_AMOUNT_SIZE];
    if (++repeat->count == limits->repeats)
        raise_alert(alerts, RULE_REPEATED_CODE, entry, "the same code %" PRIu64 " times within %s",
                    repeat->count, text_duration(window, limits->repeat_window_ms));
}

static double percent(uint64_t part, const struct stats *stats)
{
    return stats->runs ? 100.0 * (double)part / (double)stats->runs : 0;
}

void alerts_compare(struct alerts *alerts)
{
    const struct stats *now = &alerts->window, *base = &alerts->baseline;
    const struct {
        enum rule rule;
        const char *name, *unit;
        uint64_t runs, base_runs;
        double value, base_value;
    } measures[] = {
        {RULE_P99_LATENCY, "p99 latency", " ms", now->timed, base->timed, stats_quantile(now, 0.99),
         stats_quantile(base, 0.99)},
        {RULE_ERROR_RATE, "the error rate", "%", now->runs, base->runs, percent(now->failed, now),
         percent(base->failed, base)},
        {RULE_REJECTION_RATE, "the rejection rate", "%", now->runs, base->runs,
         percent(now->by_status[STATUS_REJECTED], now),
         percent(base->by_status[STATUS_REJECTED], base)},
    };
    const struct thresholds *limits = &alerts->limits;
    unsigned held = alerts->holding;
    alerts->holding = 0;
    for (size_t i = 0; i < COUNT_OF(measures) && alerts->newest_ms >= limits->since_ms; i++) {
        /* The margin keeps "exactly twice" from passing by a rounding error. */
        if (measures[i].runs < limits->min_runs || measures[i].base_runs < limits->min_runs ||
            measures[i].value <= limits->factor * measures[i].base_value * (1 + 1e-9))
            continue;
        alerts->holding |= 1U << measures[i].rule;
        if (!(held >> measures[i].rule & 1))
            raise_alert(alerts, measures[i].rule, NULL,
                        "%s is %.1f%s over %" PRIu64 " runs, against %.1f%s in the baseline",
                        measures[i].name, measures[i].value, measures[i].unit, measures[i].runs,
                        measures[i].base_value, measures[i].unit);
    }
}

static struct stats *slice_at(const struct alerts *alerts, int64_t number)
{
    return &alerts->slices[(number + alerts->slice_count) % alerts->slice_count];
}

/* Slices pass from the window to the baseline, and then out. */
static void advance(struct alerts *alerts, int64_t from, int64_t to)
{
    for (int64_t number = from + 1; number <= to && alerts->window.runs + alerts->baseline.runs;
         number++) {
        struct stats *oldest = slice_at(alerts, number);
        const struct stats *aged = slice_at(alerts, number - WINDOW_SLICES);
        stats_merge(&alerts->baseline, oldest, -1);
        if (oldest->runs)
            memset(oldest, 0, sizeof *oldest);
        stats_merge(&alerts->window, aged, -1);
        stats_merge(&alerts->baseline, aged, 1);
    }
}

static void follow_clock_back(struct alerts *alerts, int64_t number)
{
    int64_t newest = alerts->newest_ms / alerts->slice_ms;
    alerts->strays = newest - number >= alerts->slice_count ? alerts->strays + 1 : 0;
    if (alerts->strays < STRAYS_MAX)
        return;
    alerts_compare(alerts);
    advance(alerts, newest, newest + alerts->slice_count);
    alerts->newest_ms = 0;
    alerts->strays = 0;
}

static void count_in_slice(struct alerts *alerts, const struct entry *entry)
{
    int64_t number = entry->time_ms / alerts->slice_ms;
    follow_clock_back(alerts, number);
    int64_t age = alerts->newest_ms / alerts->slice_ms - number;
    if (age < 0) {
        alerts_compare(alerts);
        advance(alerts, number + age, number);
    }
    if (entry->time_ms > alerts->newest_ms)
        alerts->newest_ms = entry->time_ms;
    if (age >= alerts->slice_count)
        return;
    stats_count(slice_at(alerts, number), entry);
    stats_count(age < WINDOW_SLICES ? &alerts->window : &alerts->baseline, entry);
}

void alerts_feed(struct alerts *alerts, const struct entry *entry)
{
    if (!entry_is_run(entry)) {
        if (entry_failed(entry))
            raise_alert(alerts, RULE_FAILED_ACTION, entry, "status %s",
                        status_names[entry->status]);
        return;
    }
    count_in_slice(alerts, entry);
    check_record(alerts, entry);
    check_repeats(alerts, entry);
}
