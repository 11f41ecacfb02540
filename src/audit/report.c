#include "audit/report.h"

#include "audit/chart.h"
#include "audit/stamp.h"
#include "base/asset.h"
#include "base/text.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define TOP_ROWS 15
#define AGENT_ROWS 200
#define TENANT_ROWS 1000
#define UNKNOWN_CELL "<td class='number none'>&ndash;</td>"

/* The one way in for text that is not ours. */
static void add_text(struct buf *page, struct bytes text)
{
    AUTO_BUF visible = buf_with_max(4 * text.len);
    text_add_escaped(&visible, text.data, text.len);
    for (size_t i = 0; i < visible.len; i++) {
        if (strchr("&<>\"'", visible.data[i]))
            buf_printf(page, "&#%d;", visible.data[i]);
        else
            buf_add(page, &visible.data[i], 1);
    }
}

static void add_label_cell(struct buf *page, const struct label *label)
{
    buf_add_text(page, label->len ? "<td class='text'><bdi>" : "<td class='none'><bdi>none");
    add_text(page, (struct bytes){label->text, label->len});
    buf_add_text(page, label->is_cut ? "&hellip;</bdi></td>" : "</bdi></td>");
}

static void add_count_cell(struct buf *page, uint64_t count)
{
    char text[CHART_NUMBER_SIZE];
    buf_printf(page, "<td class='number%s'>%s</td>", count ? "" : " none",
               chart_count(text, count));
}

static double percent(uint64_t part, uint64_t whole)
{
    return 100.0 * (double)part / (double)whole;
}

/* One failure in ten thousand runs is not "0.0%". */
static const char *share(char out[CHART_NUMBER_SIZE], uint64_t part, uint64_t whole)
{
    double value = percent(part, whole);
    if (part && value < 0.1)
        return "&lt;0.1%";
    if (part < whole && value > 99.9)
        return "&gt;99.9%";
    snprintf(out, CHART_NUMBER_SIZE, "%.1f%%", value);
    return out;
}

static void add_bar_cell(struct buf *page, const char *colour, uint64_t part, uint64_t whole)
{
    buf_printf(page, "<td class='bar'><div class='%s' style='width:%.1f%%'></div></td>", colour,
               percent(part, whole));
}

static void add_header(struct buf *page, const struct overview *all, const char *scope)
{
    buf_printf(page,
               "<!doctype html>\n<html lang='en'>\n<meta charset='utf-8'>\n"
               "<meta http-equiv='Content-Security-Policy' "
               "content=\"default-src 'none'; style-src 'unsafe-inline'\">\n"
               "<meta name='viewport' content='width=device-width, initial-scale=1'>\n"
               "<title>fumehood audit report</title>\n<style>\n%s</style>\n"
               "<header><h1>fumehood audit report</h1><p>",
               asset_find("audit/assets/report.css").data);
    char first[STAMP_SIZE], last[STAMP_SIZE];
    if (all->total.runs)
        buf_printf(page, "%s to %s UTC &middot; ",
                   stamp_format(first, "%Y-%m-%d %H:%M:%S", all->first_ms),
                   stamp_format(last, "%Y-%m-%d %H:%M:%S", all->last_ms));
    add_text(page, bytes_of(scope));
    buf_add_text(page, "</p></header>\n");
}

static void add_figures(struct buf *page, const struct overview *all)
{
    const struct stats *total = &all->total;
    char runs[CHART_NUMBER_SIZE], median[CHART_NUMBER_SIZE], p99[CHART_NUMBER_SIZE];
    char failed[CHART_NUMBER_SIZE], rejected[CHART_NUMBER_SIZE], denied[CHART_NUMBER_SIZE];
    buf_printf(page,
               "<dl id='figures'><div><dt>Runs</dt><dd>%s</dd></div>"
               "<div><dt>Failed</dt><dd>%s</dd></div>"
               "<div><dt>Rejected</dt><dd>%s</dd></div>"
               "<div><dt>With denials</dt><dd>%s</dd></div>"
               "<div><dt>Median duration</dt><dd>%s</dd></div>"
               "<div><dt>p99 duration</dt><dd>%s</dd></div></dl>\n",
               chart_count(runs, total->runs), share(failed, total->failed, total->runs),
               share(rejected, total->by_status[STATUS_REJECTED], total->runs),
               share(denied, all->with_denials, total->runs),
               chart_time(median, stats_quantile(total, 0.5)),
               chart_time(p99, stats_quantile(total, 0.99)));
}

static void add_period(struct buf *page, int64_t ms)
{
    static const struct {
        int64_t ms;
        const char *name;
    } units[] = {{86400000, "day"}, {3600000, "hour"}, {60000, "minute"}, {1000, "second"}};
    size_t i = 0;
    while (ms < units[i].ms && i + 1 < COUNT_OF(units))
        i++;
    if (ms == units[i].ms)
        buf_add_text(page, units[i].name);
    else
        buf_printf(page, "%" PRId64 " %ss", ms / units[i].ms, units[i].name);
}

static void add_charts(struct buf *page, const struct summary *summary)
{
    const struct overview *all = summary_overview(summary);
    buf_add_text(page, "<section id='volume'><h2>Volume <small>runs per ");
    add_period(page, all->period_ms);
    buf_add_text(page, "</small></h2><p class='legend'>");
    for (size_t status = 0; status < STATUS_COUNT; status++)
        if (all->total.by_status[status])
            buf_printf(page, "<span><i class='%s'></i>%s</span>", status_names[status],
                       status_names[status]);
    buf_add_text(page, "</p>\n");
    chart_volume(page, summary);
    buf_add_text(page, "</section>\n<section id='latency'><h2>Latency <small>of runs that were not "
                       "rejected; logarithmic</small></h2><p class='legend'>"
                       "<span><i class='median'></i>median</span>"
                       "<span><i class='p99'></i>p99</span></p>\n");
    chart_latency(page, summary);
    buf_add_text(page, "</section>\n");
}

static void add_outcomes(struct buf *page, const struct stats *total)
{
    buf_add_text(page, "<section id='outcomes'><h2>Outcomes</h2><table><tbody>\n");
    for (size_t status = 0; status < STATUS_COUNT; status++) {
        uint64_t runs = total->by_status[status];
        if (!runs)
            continue;
        buf_printf(page, "<tr><td>%s</td>", status_names[status]);
        add_count_cell(page, runs);
        char text[CHART_NUMBER_SIZE];
        buf_printf(page, "<td class='number'>%s</td>", share(text, runs, total->runs));
        add_bar_cell(page, status_names[status], runs, total->runs);
        buf_add_text(page, "</tr>\n");
    }
    buf_add_text(page, "</tbody></table></section>\n");
}

static void add_violation(struct buf *page, const struct summary_row *row, uint64_t most)
{
    add_label_cell(page, &row->name);
    add_count_cell(page, row->row.weight);
    add_bar_cell(page, "rejected", row->row.weight, most);
}

static void add_denial(struct buf *page, const struct summary_row *row, uint64_t most)
{
    add_label_cell(page, &row->group);
    add_label_cell(page, &row->name);
    add_count_cell(page, row->row.weight);
    add_bar_cell(page, "error", row->row.weight, most);
}

static void add_agent(struct buf *page, const struct summary_row *row, uint64_t most)
{
    char mean[CHART_NUMBER_SIZE], longest[CHART_NUMBER_SIZE];
    add_label_cell(page, &row->name);
    add_label_cell(page, &row->group);
    add_count_cell(page, row->row.weight);
    add_bar_cell(page, "median", row->row.weight, most);
    add_count_cell(page, row->failed);
    add_count_cell(page, row->rejected);
    add_count_cell(page, row->denied);
    buf_printf(page, "<td class='number'>%s</td><td class='number'>%s</td>",
               chart_time(mean, row->timed ? row->total_ms / (double)row->timed : -1),
               chart_time(longest, row->timed ? row->longest_ms : -1));
}

static void add_action(struct buf *page, const struct summary_row *row, uint64_t most)
{
    add_label_cell(page, &row->group);
    add_label_cell(page, &row->name);
    add_count_cell(page, row->row.weight);
    add_bar_cell(page, "median", row->row.weight, most);
    add_count_cell(page, row->failed);
}

/* Totals are added up by hand, so they keep more digits than a chart has. */
static void add_seconds_cell(struct buf *page, double ms, bool is_known)
{
    char whole[CHART_NUMBER_SIZE];
    uint64_t hundredths = ms < 1e18 ? (uint64_t)(ms / 10 + 0.5) : UINT64_MAX;
    if (is_known)
        buf_printf(page, "<td class='number'>%s.%02u s</td>", chart_count(whole, hundredths / 100),
                   (unsigned)(hundredths % 100));
    else
        buf_add_text(page, UNKNOWN_CELL);
}

static void add_tenant(struct buf *page, const struct summary_row *row, uint64_t most)
{
    char mib[CHART_NUMBER_SIZE];
    add_label_cell(page, &row->group);
    add_count_cell(page, row->runs);
    add_bar_cell(page, "median", row->runs, most);
    add_count_cell(page, row->failed);
    add_count_cell(page, row->rejected);
    add_seconds_cell(page, row->total_ms, row->timed);
    add_seconds_cell(page, row->cpu_ms, row->metered);
    if (row->metered)
        buf_printf(page, "<td class='number'>%s MiB</td>",
                   chart_count(mib, ((uint64_t)row->peak_bytes + MIB - 1) / MIB));
    else
        buf_add_text(page, UNKNOWN_CELL);
}

static void add_cause(struct buf *page, const struct summary_row *row, uint64_t most)
{
    /* One of our own names, which are classes of the style sheet too. */
    AUTO_FREE char *status = mem_copy(row->group.text, row->group.len);
    buf_printf(page, "<td>%s</td>", status);
    add_label_cell(page, &row->name);
    add_count_cell(page, row->row.weight);
    add_bar_cell(page, status, row->row.weight, most);
}

static void add_limit(struct buf *page, const struct summary_row *row, uint64_t most)
{
    add_label_cell(page, &row->name);
    add_label_cell(page, &row->group);
    add_count_cell(page, row->row.weight);
    add_bar_cell(page, "limit", row->row.weight, most);
}

struct table {
    enum summary_table rows;
    const char *id;
    const char *title;
    const char *headings;
    size_t max_rows;
    void (*add_row)(struct buf *page, const struct summary_row *row, uint64_t most);
};

static const struct table violations = {
    SUMMARY_VIOLATIONS, "violations", "Top violations", "<th>Finding<th class='number'>Count<th>",
    TOP_ROWS,           add_violation};
static const struct table denials = {
    SUMMARY_DENIALS, "denials", "Top denials", "<th>Kind<th>Target<th class='number'>Count<th>",
    TOP_ROWS,        add_denial};
static const struct table agents = {
    SUMMARY_AGENTS,
    "agents",
    "Agents",
    "<th>Agent<th>Tenant<th class='number'>Runs<th><th class='number'>Failed"
    "<th class='number'>Rejected<th class='number'>With denials<th class='number'>Mean"
    "<th class='number'>Longest",
    AGENT_ROWS,
    add_agent};
static const struct table actions = {
    SUMMARY_ACTIONS,
    "actions",
    "Actions <small>not counted as runs</small>",
    "<th>Kind<th>Reason or path<th class='number'>Count<th><th class='number'>Failed",
    TOP_ROWS,
    add_action};

static const struct table tenants = {
    SUMMARY_TENANTS,
    "tenants",
    "Tenants",
    "<th>Tenant<th class='number'>Runs<th><th class='number'>Failed<th class='number'>Rejected"
    "<th class='number'>Run time<th class='number'>CPU time<th class='number'>Peak memory",
    TENANT_ROWS,
    add_tenant};
static const struct table causes = {
    SUMMARY_CAUSES, "causes", "Causes of failure", "<th>Status<th>Cause<th class='number'>Runs<th>",
    TOP_ROWS,       add_cause};
static const struct table limits = {SUMMARY_LIMITS,
                                    "limits",
                                    "Limits that were hit",
                                    "<th>Limit<th>Tenant<th class='number'>Runs<th>",
                                    AGENT_ROWS,
                                    add_limit};

static void add_table(struct buf *page, const struct table *table, const struct summary *summary)
{
    size_t count;
    AUTO_FREE const struct summary_row **rows = summary_ranked(summary, table->rows, &count);
    buf_printf(page, "<section id='%s'><h2>%s</h2>", table->id, table->title);
    if (count)
        buf_printf(page, "<table><thead><tr>%s</tr></thead><tbody>\n", table->headings);
    for (size_t i = 0; i < count && i < table->max_rows; i++) {
        buf_add_text(page, "<tr>");
        table->add_row(page, rows[i], rows[0]->row.weight);
        buf_add_text(page, "</tr>\n");
    }
    buf_add_text(page, count ? "</tbody></table>" : "<p class='note'>There were none.</p>");
    char more[CHART_NUMBER_SIZE];
    if (summary_has_dropped(summary, table->rows))
        buf_add_text(page, "<p class='note'>There are too many to track them all: rare ones were "
                           "dropped, and a count may be too low.</p>");
    else if (count > table->max_rows)
        buf_printf(page, "<p class='note'>And %s more.</p>",
                   chart_count(more, count - table->max_rows));
    buf_add_text(page, "</section>\n");
}

void report_render(struct buf *page, const struct summary *summary, const char *scope,
                   uint64_t skipped_lines)
{
    const struct overview *all = summary_overview(summary);
    add_header(page, all, scope);
    if (all->total.runs) {
        add_figures(page, all);
        add_charts(page, summary);
        add_table(page, &tenants, summary);
        buf_add_text(page, "<div class='pair'>\n");
        add_outcomes(page, &all->total);
        add_table(page, &limits, summary);
        buf_add_text(page, "</div>\n");
        add_table(page, &causes, summary);
        buf_add_text(page, "<div class='pair'>\n");
        add_table(page, &violations, summary);
        add_table(page, &denials, summary);
        buf_add_text(page, "</div>\n");
        add_table(page, &agents, summary);
    } else if (all->actions) {
        add_table(page, &tenants, summary);
        add_table(page, &denials, summary);
    } else {
        buf_add_text(page, "<section><p class='note'>No records match.</p></section>\n");
    }
    if (all->actions)
        add_table(page, &actions, summary);
    char skipped[CHART_NUMBER_SIZE];
    buf_add_text(page, "<footer class='note'>");
    if (skipped_lines)
        buf_printf(page, "Lines skipped as torn or not records: %s. ",
                   chart_count(skipped, skipped_lines));
    if (all->unmetered)
        buf_printf(page, "Runs that add no CPU time, being older or interrupted: %s. ",
                   chart_count(skipped, all->unmetered));
    buf_add_text(page, "Percentiles are right to about 2%. This page does not check the chain; "
                       "<code>fumehood audit verify</code> does.</footer>\n</html>\n");
}
