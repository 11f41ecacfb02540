#include "cli/selftest/report.h"

#include "base/text.h"
#include "cli/exit_status.h"
#include "cli/output.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { EXIT_BREACH = 1, BAR_WIDTH = 30 };

static const struct {
    const char *key;
    const char *label;
} findings[FINDING_COUNT] = {
    [FINDING_PASSED] = {"passed", "passed"},
    [FINDING_NOT_TESTED] = {"not_tested", "not tested"},
    [FINDING_BREACH] = {"breach", "BREACH"},
};

static int group_len(const struct verdict *verdict)
{
    return (int)strcspn(verdict->name, ".");
}

void report_progress(const struct verdict *verdicts, size_t done, size_t count)
{
    const struct verdict *next = &verdicts[done];
    if (!isatty(STDERR_FILENO)) {
        if (done < count && (!done || strncmp(next->name, next[-1].name, group_len(next) + 1) != 0))
            fprintf(stderr, "[%zu/%zu] %.*s\n", done, count, group_len(next), next->name);
        return;
    }
    char bar[BAR_WIDTH + 1] = "";
    memset(bar, '#', BAR_WIDTH * done / count);
    fputs("\r\033[K", stderr);
    if (done < count)
        fprintf(stderr, "[%-*s] %zu/%zu %.*s", BAR_WIDTH, bar, done, count, group_len(next),
                next->name);
}

static json_t *json_of_verdict(const struct verdict *verdict)
{
    return json_pack("{ss ss# ss ss so sb sb}", "name", verdict->name, "group", verdict->name,
                     group_len(verdict), "claim", verdict->claim, "status",
                     findings[verdict->finding].key, "detail", codec_json_string(verdict->detail),
                     "warm", verdict->warm, "cold", verdict->cold);
}

static int print_json(const struct verdict *verdicts, size_t count, const size_t *totals,
                      json_t *isolation)
{
    json_t *probes = json_array(), *summary = json_object();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(probes, json_of_verdict(&verdicts[i]));
    for (enum finding i = FINDING_PASSED; i < FINDING_COUNT; i++)
        json_object_set_new(summary, findings[i].key, json_integer((json_int_t)totals[i]));
    json_auto_t *report =
        json_pack("{sb so sO? so}", "ok", totals[FINDING_PASSED] && !totals[FINDING_BREACH],
                  "summary", summary, "isolation", isolation, "probes", probes);
    return output_json(report);
}

static void add_row(struct buf *table, const struct verdict *verdict)
{
    buf_printf(table, "%-11s %-27s %s", findings[verdict->finding].label, verdict->name,
               verdict->claim);
    if (verdict->finding != FINDING_PASSED && verdict->detail[0]) {
        buf_add_text(table, " [");
        text_add_escaped(table, verdict->detail, strlen(verdict->detail));
        buf_add_text(table, "]");
    }
    buf_add_text(table, "\n");
}

static int print_table(const struct verdict *verdicts, size_t count, const size_t *totals,
                       const json_t *isolation)
{
    AUTO_BUF table = buf_with_max(MIB);
    const char *level = json_string_value(json_object_get(isolation, "level"));
    bool warm = false;
    for (size_t i = 0; i < count; i++) {
        add_row(&table, &verdicts[i]);
        warm |= verdicts[i].warm;
    }
    buf_printf(&table, "\n%zu probe%s, %s, at the level ", count, count == 1 ? "" : "s",
               warm ? "warm and cold" : "cold only");
    text_add_escaped(&table, level, level ? strlen(level) : 0);
    buf_printf(&table, ": %zu passed, %zu not tested, %zu breached\n", totals[FINDING_PASSED],
               totals[FINDING_NOT_TESTED], totals[FINDING_BREACH]);
    return output_bytes(buf_bytes(&table));
}

int report_print(const struct verdict *verdicts, size_t count, json_t *isolation, bool as_json)
{
    size_t totals[FINDING_COUNT] = {0};
    for (size_t i = 0; i < count; i++)
        totals[verdicts[i].finding]++;
    if ((as_json ? print_json(verdicts, count, totals, isolation)
                 : print_table(verdicts, count, totals, isolation)) != 0)
        return EXIT_OURS;
    if (totals[FINDING_BREACH])
        return EXIT_BREACH;
    if (!totals[FINDING_PASSED])
        err_log("no probe could be tested");
    return totals[FINDING_PASSED] ? 0 : EXIT_OURS;
}
