/* What a report says of any number of records, in constant memory. */
#pragma once

#include "audit/stats.h"
#include "audit/tally.h"

#define SUMMARY_PERIODS 120
#define SUMMARY_LABEL_SIZE 160

/* Text from a record, cut to fit. It may hold any bytes. */
struct label {
    char text[SUMMARY_LABEL_SIZE];
    unsigned char len;
    bool is_cut;
};

/* A violation, a denial, an agent, a tenant, a cause, a limit or a sort of action. Its weight is
 * its count of records. */
struct summary_row {
    struct tally_row row;
    struct label group; /* a denial's or an action's kind, a cause's status, or a tenant */
    struct label name;
    uint64_t runs, failed, rejected, denied, timed, metered;
    double total_ms, longest_ms, cpu_ms, peak_bytes;
};

enum summary_table {
    SUMMARY_VIOLATIONS,
    SUMMARY_DENIALS,
    SUMMARY_AGENTS,
    SUMMARY_ACTIONS,
    SUMMARY_TENANTS,
    SUMMARY_CAUSES,
    SUMMARY_LIMITS,
    SUMMARY_TABLES,
};

struct overview {
    uint64_t actions;
    struct stats total; /* the rest is of runs */
    uint64_t with_denials;
    uint64_t unmetered; /* their records have no usage */
    int64_t first_ms, last_ms;
    int64_t period_ms; /* grows, so that the periods always span all the runs */
};

struct summary;

struct summary *summary_new(void);
void summary_free(struct summary *summary);
void summary_feed(struct summary *summary, const struct entry *entry);

const struct overview *summary_overview(const struct summary *summary);
size_t summary_period_count(const struct summary *summary);
int64_t summary_period_start(const struct summary *summary, size_t index);
const struct stats *summary_period(const struct summary *summary, size_t index);
/* The rows in use, the most frequent first. The caller frees the array. */
const struct summary_row **summary_ranked(const struct summary *summary, enum summary_table table,
                                          size_t *count);
/* Were there too many to keep them all? */
bool summary_has_dropped(const struct summary *summary, enum summary_table table);
