#include "audit/summary.h"

#include "base/text.h"

#include <string.h>

#define ROWS 8192

struct summary {
    struct overview all;
    struct stats periods[SUMMARY_PERIODS];
    struct tally *tables[SUMMARY_TABLES];
};

struct summary *summary_new(void)
{
    struct summary *summary = mem_alloc(sizeof *summary);
    summary->all.period_ms = 1000;
    for (size_t i = 0; i < SUMMARY_TABLES; i++)
        summary->tables[i] = tally_new(ROWS, sizeof(struct summary_row));
    return summary;
}

void summary_free(struct summary *summary)
{
    for (size_t i = 0; i < SUMMARY_TABLES; i++)
        tally_free(summary->tables[i]);
    free(summary);
}

const struct overview *summary_overview(const struct summary *summary)
{
    return &summary->all;
}

size_t summary_period_count(const struct summary *summary)
{
    return (size_t)(summary->all.last_ms / summary->all.period_ms -
                    summary->all.first_ms / summary->all.period_ms) +
           1;
}

int64_t summary_period_start(const struct summary *summary, size_t index)
{
    return (summary->all.first_ms / summary->all.period_ms + (int64_t)index) *
           summary->all.period_ms;
}

static size_t slot_of(const struct summary *summary, int64_t time_ms)
{
    return (size_t)(time_ms / summary->all.period_ms % SUMMARY_PERIODS);
}

const struct stats *summary_period(const struct summary *summary, size_t index)
{
    return &summary->periods[slot_of(summary, summary_period_start(summary, index))];
}

/* Each length is a multiple of the one before, so that no period is ever split. */
static int64_t longer_period(int64_t ms)
{
    static const int64_t seconds[] = {5, 15, 30, 60, 300, 900, 1800, 3600, 3 * 3600};
    for (size_t i = 0; i < COUNT_OF(seconds); i++)
        if (seconds[i] * 1000 > ms)
            return seconds[i] * 1000;
    return 2 * ms;
}

static void lengthen_periods(struct summary *summary)
{
    AUTO_FREE struct stats *merged = mem_alloc(sizeof summary->periods);
    int64_t longer = longer_period(summary->all.period_ms);
    for (size_t i = 0; i < summary_period_count(summary); i++)
        stats_merge(&merged[summary_period_start(summary, i) / longer % SUMMARY_PERIODS],
                    summary_period(summary, i), 1);
    memcpy(summary->periods, merged, sizeof summary->periods);
    summary->all.period_ms = longer;
}

static void make_room(struct summary *summary, int64_t time_ms)
{
    if (!summary->all.total.runs)
        summary->all.first_ms = summary->all.last_ms = time_ms;
    int64_t first = time_ms < summary->all.first_ms ? time_ms : summary->all.first_ms;
    int64_t last = time_ms > summary->all.last_ms ? time_ms : summary->all.last_ms;
    while (last / summary->all.period_ms - first / summary->all.period_ms >= SUMMARY_PERIODS)
        lengthen_periods(summary);
    summary->all.first_ms = first;
    summary->all.last_ms = last;
}

static void set_label(struct label *label, struct bytes text)
{
    label->is_cut = text.len > sizeof label->text;
    if (label->is_cut)
        text.len = sizeof label->text - text_partial_tail(text.data, sizeof label->text);
    label->len = (unsigned char)text.len;
    memcpy(label->text, text.data, text.len);
}

static void label_with_value(struct label *label, struct bytes value)
{
    AUTO_BUF scratch = buf_with_max(value.len);
    set_label(label, entry_text(value, &scratch));
}

/* `group` and `name` are values of a record. */
static struct summary_row *count_row(struct tally *tally, struct bytes group, struct bytes name)
{
    const struct bytes key[] = {group, name};
    struct summary_row *row = tally_find(tally, key, COUNT_OF(key));
    if (!row->row.weight++) {
        label_with_value(&row->group, group);
        label_with_value(&row->name, name);
    }
    return row;
}

/* By its reason, or else by its first path. */
static void count_action(struct summary *summary, const struct entry *entry)
{
    struct bytes paths = entry->touched, subject = entry->reason;
    if (!subject.len || subject.data[0] != '"')
        entry_next_item(&paths, &subject);
    summary->all.actions++;
    count_row(summary->tables[SUMMARY_ACTIONS], entry->language, subject)->failed +=
        entry_failed(entry);
}

/* Returns whether the record has any. */
static bool add_usage(struct summary_row *row, const struct entry *entry)
{
    double cpu_ms = entry->usage.len ? entry_number(entry_member(entry->usage, "cpu_ms")) : -1;
    if (cpu_ms < 0)
        return false;
    double peak_bytes = entry_number(entry_member(entry->usage, "peak_memory_bytes"));
    row->metered++;
    row->cpu_ms += cpu_ms;
    row->peak_bytes = peak_bytes > row->peak_bytes ? peak_bytes : row->peak_bytes;
    return true;
}

static void add_run(struct summary_row *row, const struct entry *entry, bool denied)
{
    double ms = entry->status == STATUS_REJECTED ? -1 : entry_number(entry->duration_ms);
    row->runs++;
    row->failed += entry_failed(entry);
    row->rejected += entry->status == STATUS_REJECTED;
    row->denied += denied;
    row->timed += ms >= 0;
    row->total_ms += ms >= 0 ? ms : 0;
    row->longest_ms = ms > row->longest_ms ? ms : row->longest_ms;
}

/* A message gives its cause first, and advice after a semicolon. A limit's amount is no part of the
 * cause, since each call may have its own. */
static struct bytes cause_in(struct bytes message, bool has_amount)
{
    const char *end = memmem(message.data, message.len, "; ", 2);
    message.len = end ? (size_t)(end - message.data) : message.len;
    end = has_amount ? memmem(message.data, message.len, " (", 2) : NULL;
    return (struct bytes){message.data, end ? (size_t)(end - message.data) : message.len};
}

static void count_failure(struct summary *summary, const struct entry *entry)
{
    bool is_limit = entry->status == STATUS_LIMIT, is_timeout = entry->status == STATUS_TIMEOUT;
    if (is_limit || is_timeout)
        count_row(summary->tables[SUMMARY_LIMITS], entry->tenant,
                  is_limit ? entry->limit : entry->status_name);
    AUTO_BUF scratch = buf_with_max(entry->error.len);
    const struct bytes key[] = {
        bytes_of(status_names[entry->status]),
        is_timeout ? bytes_of("the run reached its timeout")
                   : cause_in(entry_text(entry->error, &scratch), is_limit),
    };
    struct summary_row *row = tally_find(summary->tables[SUMMARY_CAUSES], key, COUNT_OF(key));
    if (!row->row.weight++) {
        set_label(&row->group, key[0]);
        set_label(&row->name, key[1]);
    }
}

void summary_feed(struct summary *summary, const struct entry *entry)
{
    bool denied = false;
    for (struct bytes list = entry->denials, item; entry_next_item(&list, &item); denied = true)
        count_row(summary->tables[SUMMARY_DENIALS], entry_member(item, "kind"),
                  entry_member(item, "target"));
    /* Some of a session's CPU time is in the record of its end. */
    struct summary_row *tenant =
        count_row(summary->tables[SUMMARY_TENANTS], entry->tenant, (struct bytes){0});
    bool is_metered = add_usage(tenant, entry);
    if (!entry_is_run(entry)) {
        count_action(summary, entry);
        return;
    }

    make_room(summary, entry->time_ms);
    stats_count(&summary->all.total, entry);
    stats_count(&summary->periods[slot_of(summary, entry->time_ms)], entry);
    for (struct bytes list = entry->violations, item; entry_next_item(&list, &item);)
        count_row(summary->tables[SUMMARY_VIOLATIONS], (struct bytes){0}, item);
    summary->all.with_denials += denied;
    summary->all.unmetered += !is_metered;
    add_run(tenant, entry, denied);
    add_run(count_row(summary->tables[SUMMARY_AGENTS], entry->tenant, entry->agent_id), entry,
            denied);
    if (entry_failed(entry))
        count_failure(summary, entry);
}

static int compare_rows(const void *left, const void *right)
{
    const struct summary_row *one = *(const struct summary_row *const *)left;
    const struct summary_row *other = *(const struct summary_row *const *)right;
    if (one->row.weight != other->row.weight)
        return one->row.weight > other->row.weight ? -1 : 1;
    int order = memcmp(one->name.text, other->name.text, sizeof one->name.text);
    return order ? order : memcmp(one->group.text, other->group.text, sizeof one->group.text);
}

bool summary_has_dropped(const struct summary *summary, enum summary_table table)
{
    return tally_has_pushed_out(summary->tables[table]);
}

const struct summary_row **summary_ranked(const struct summary *summary, enum summary_table table,
                                          size_t *count)
{
    const struct summary_row **ranked = mem_alloc(ROWS * sizeof *ranked);
    *count = 0;
    for (size_t i = 0; i < ROWS; i++) {
        const struct summary_row *row = tally_row(summary->tables[table], i);
        if (row->row.weight)
            ranked[(*count)++] = row;
    }
    qsort(ranked, *count, sizeof *ranked, compare_rows);
    return ranked;
}
