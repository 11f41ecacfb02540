#include "audit/alerts.h"
#include "audit/stamp.h"
#include "cli/audit/choice.h"
#include "cli/audit/command.h"
#include "cli/audit/logs.h"
#include "cli/audit/printer.h"
#include "cli/output.h"
#include "policy/spelling.h"

#include <signal.h>

#define POLL_NS 200000000

struct settings {
    struct choice choice;
    struct thresholds limits;
    struct strlist skipped;
    bool follow;
};

#define LIMIT(field) offsetof(struct settings, limits.field)

static const struct flag flags[] = {
    {"follow", 'f', FLAG_SWITCH, offsetof(struct settings, follow), NULL,
     "go on as the log grows and rotates, until interrupted"},
    AUDIT_CHOICE_FLAGS,
    {"max-duration", 0, FLAG_DURATION, LIMIT(duration_ms), "TIME",
     "slow: a run took longer (default 5s)"},
    {"max-output", 0, FLAG_SIZE, LIMIT(output_bytes), "SIZE",
     "large_output: a run printed more (default 100KB)"},
    {"repeats", 0, FLAG_COUNT, LIMIT(repeats), "N",
     "repeated_code: one agent sent the same code this often (default 5)"},
    {"repeat-window", 0, FLAG_DURATION, LIMIT(repeat_window_ms), "TIME",
     "within this time (default 10m)"},
    {"window", 0, FLAG_DURATION, LIMIT(window_ms), "TIME",
     "p99_latency, error_rate and rejection_rate look at this much time (default 1h)"},
    {"baseline", 0, FLAG_DURATION, LIMIT(baseline_ms), "TIME",
     "and compare it with this much time before it (default 24h)"},
    {"factor", 0, FLAG_REAL, LIMIT(factor), "X",
     "they fire at over X times the baseline (default 2)"},
    {"min-runs", 0, FLAG_COUNT, LIMIT(min_runs), "N",
     "if both periods have this many runs (default 20)"},
    {"skip", 0, FLAG_LIST, offsetof(struct settings, skipped), "RULE",
     "turn a rule off: one of those above, rejected, nonzero_exit or failed_action; may repeat"},
    {0},
};

static const struct usage usage = {
    .name = "audit alerts",
    .operands = "[FILE...]",
    .about = "Prints an alert for each rejected, failed, slow or noisy run, for an agent that "
             "repeats itself, and when latency or a rate rises above its baseline. Exits with 1 "
             "if any fired.\n" AUDIT_FILES_HELP,
    .examples = "fumehood audit alerts --since 1h\n"
                "fumehood audit alerts --follow --since 1s --skip nonzero_exit --json\n",
    .groups = OPTIONS_POLICY | OPTIONS_JSON,
    .flags = flags,
};

struct watch {
    struct printer *printer;
    const struct filter *filter;
    struct alerts *current;
    bool json;
    bool fired;
};

static void add_field(const struct watch *watch, const char *json_lead, struct bytes value)
{
    printer_add(watch->printer, bytes_of(watch->json ? json_lead : "\t"));
    (watch->json ? printer_add_json : printer_add_value)(watch->printer, value);
}

static void add_ending(const struct watch *watch, const struct entry *entry)
{
    if (!watch->json) {
        printer_add(watch->printer, bytes_of("\t"));
        printer_add_remark(watch->printer, entry);
        return;
    }
    add_field(watch, ",\"error\":", entry->error);
    if (!entry_is_run(entry)) {
        add_field(watch, ",\"language\":", entry->language);
        add_field(watch, ",\"touched\":", entry->touched);
        add_field(watch, ",\"reason\":", entry->reason);
    }
    printer_add(watch->printer, bytes_of("}"));
}

static void print_alert(void *context, const struct alert *alert)
{
    static const struct entry none;
    struct watch *watch = context;
    const struct entry *entry = alert->entry ? alert->entry : &none;
    char stamp[STAMP_SIZE];
    AUTO_FREE char *start = mem_printf(
        watch->json ? "{\"timestamp\":\"%s\",\"rule\":\"%s\",\"message\":\"%s\"" : "%s\t%s\t%s",
        stamp_format(stamp, STAMP_RFC3339, alert->time_ms), rule_names[alert->rule],
        alert->message);
    printer_add(watch->printer, bytes_of(start));
    add_field(watch, ",\"request_id\":", entry->request_id);
    add_field(watch, ",\"code_hash\":", entry->code_hash);
    add_field(watch, ",\"tenant\":", entry->tenant);
    add_field(watch, ",\"agent_id\":", entry->agent_id);
    add_ending(watch, entry);
    printer_end_line(watch->printer);
    watch->fired = true;
}

static bool feed(void *context, const struct entry *entry)
{
    struct watch *watch = context;
    alerts_feed(watch->current, entry);
    return !printer_has_failed(watch->printer);
}

static int skip_rule(struct thresholds *limits, const char *name, struct err *err)
{
    for (size_t i = 0; i < RULE_COUNT; i++) {
        if (spelling_same(name, rule_names[i])) {
            limits->skipped |= 1U << i;
            return 0;
        }
    }
    return err_set(err, -EINVAL, "--skip: there is no rule '%s'", name);
}

static int settle(struct settings *settings, struct err *err)
{
    struct thresholds *limits = &settings->limits;
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < settings->skipped.count; i++)
        rc = skip_rule(limits, settings->skipped.items[i], err);
    if (rc < 0)
        return rc;
    if (limits->window_ms < 1000 || limits->window_ms == UNLIMITED || !limits->baseline_ms ||
        limits->baseline_ms > ALERTS_BASELINE_MAX * limits->window_ms)
        return err_set(err, -EINVAL,
                       "--window must be at least 1s, and --baseline at most %d times it",
                       ALERTS_BASELINE_MAX);
    if (limits->repeats < 2 || !limits->min_runs || limits->repeat_window_ms == UNLIMITED)
        return err_set(err, -EINVAL,
                       "--repeats must be at least 2, --min-runs at least 1, and "
                       "--repeat-window finite");
    return 0;
}

/* Returns whether to go on. From the first wait on, a signal ends us only here, with our status. */
static bool wait_for_more(void)
{
    sigset_t stops;
    sigemptyset(&stops);
    sigaddset(&stops, SIGINT);
    sigaddset(&stops, SIGTERM);
    sigprocmask(SIG_BLOCK, &stops, NULL);
    return sigtimedwait(&stops, NULL, &(struct timespec){.tv_nsec = POLL_NS}) < 0;
}

static int watch_logs(struct watch *watch, struct logs *logs, struct alerts **alerts,
                      struct err *err)
{
    struct visitor visitor = {watch->filter, feed, watch};
    for (bool going = true, is_first = true;; going = wait_for_more(), is_first = false) {
        bool growing = false;
        for (size_t i = 0; i < logs->readers.count; i++) {
            watch->current = alerts[i];
            int rc = logs_walk(logs, logs->readers.items[i], visitor, err);
            if (rc < 0)
                return rc;
            alerts_compare(alerts[i]);
            growing |= reader_follows(logs->readers.items[i]);
        }
        if (!going || printer_has_failed(watch->printer))
            return 0;
        if (!growing)
            return logs_check_tenants(logs, err);
        /* Its first record may be still to come. */
        if (is_first && logs_check_tenants(logs, err) < 0)
            err_log("so far, %s", err->text);
    }
}

static int raise_alerts(const struct options *options, struct settings *settings)
{
    AUTO_LOGS logs = {0};
    struct err err;
    if (settle(settings, &err) < 0 ||
        audit_choice_open(&settings->choice, options, settings->follow, &logs, &err) < 0)
        return output_error(&err);
    /* Earlier records still make the baseline. */
    settings->limits.since_ms = settings->choice.filter.since_ms;
    settings->choice.filter.since_ms = 0;
    struct watch watch = {printer_new(settings->follow), &settings->choice.filter,
                          .json = options->json};
    AUTO_FREE struct alerts **alerts = mem_alloc(logs.readers.count * sizeof *alerts);
    for (size_t i = 0; i < logs.readers.count; i++)
        alerts[i] = alerts_new(&settings->limits, print_alert, &watch);
    int rc = watch_logs(&watch, &logs, alerts, &err);
    for (size_t i = 0; i < logs.readers.count; i++)
        alerts_free(alerts[i]);
    int status = printer_close(watch.printer);
    logs_warn_of_skipped(&logs);
    return rc < 0 ? output_error(&err) : status ? status : watch.fired;
}

int audit_alerts(int argc, char **argv)
{
    struct settings settings = {.limits = {
                                    .duration_ms = 5000,
                                    .output_bytes = 100 * KIB,
                                    .repeats = 5,
                                    .repeat_window_ms = 600000,
                                    .window_ms = 3600000,
                                    .baseline_ms = 86400000,
                                    .factor = 2,
                                    .min_runs = 20,
                                }};
    AUTO_OPTIONS options = {0};
    int status = options_parse(&usage, argc, argv, &options, &settings);
    if (status == OPTIONS_PARSED)
        status = raise_alerts(&options, &settings);
    audit_choice_free(&settings.choice);
    strlist_free(&settings.skipped);
    return status;
}
