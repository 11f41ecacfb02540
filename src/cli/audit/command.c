/* `fumehood audit`: picks the command, and holds what the commands share. */
#include "cli/audit/command.h"
#include "cli/commands.h"

#include "audit/record.h"
#include "audit/stamp.h"
#include "base/text.h"
#include "cli/output.h"
#include "policy/spelling.h"

#include <inttypes.h>
#include <string.h>
#include <time.h>

#define PRINT_BATCH (64 * KIB)

static const struct {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *summary;
} commands[] = {
    {"verify", audit_verify, "check that no record was edited, removed or reordered"},
    {"query", audit_query, "print the records that match"},
    {"alerts", audit_alerts, "print what deserves attention, once or as it happens"},
    {"report", audit_report, "write an HTML page of charts and tables"},
};

static const struct usage usage = {.name = "audit"};

static int print_help(void)
{
    AUTO_BUF help = buf_with_max(4 * KIB);
    buf_add_text(&help, "Usage: fumehood audit COMMAND [OPTIONS] [FILE...]\n\n"
                        "Reads the audit log.\n\nCommands:\n");
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        buf_printf(&help, "  %-8s%s\n", commands[i].name, commands[i].summary);
    return output_bytes(buf_bytes(&help));
}

int command_audit(int argc, char **argv)
{
    if (argc < 2)
        return options_refuse(&usage, "name a command: verify, query, alerts or report");
    if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0)
        return print_help();
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (strcmp(argv[1], commands[i].name) == 0)
            return commands[i].run(argc - 1, argv + 1);
    return options_refuse(&usage, "unknown command '%s': use verify, query, alerts or report",
                          argv[1]);
}

void audit_choice_free(struct choice *choice)
{
    strlist_free(&choice->statuses);
    filter_free(&choice->filter);
}

static int parse_time(const char *flag, const char *text, int64_t *ms, struct err *err)
{
    uint64_t ago_ms;
    if (!text || stamp_parse(bytes_of(text), ms))
        return 0;
    /* A bare number is as likely a year as a count of seconds. */
    if (text[strspn(text, "0123456789.")] && policy_parse_duration(text, &ago_ms, NULL) == 0 &&
        ago_ms != UNLIMITED) {
        struct timespec now;
        clock_gettime(CLOCK_REALTIME, &now);
        *ms = (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000 - (int64_t)ago_ms;
        return 0;
    }
    return err_set(err, -EINVAL,
                   "%s: '%s' is not a time; write 2026-03-01, 2026-03-01T12:00:00Z or 24h", flag,
                   text);
}

static int add_status(struct filter *filter, const char *name, struct err *err)
{
    AUTO_BUF known = buf_with_max(KIB);
    for (size_t i = 0; i < STATUS_OTHER; i++) {
        buf_printf(&known, "%s%s", i ? ", " : "", status_names[i]);
        if (spelling_same(name, status_names[i])) {
            filter->statuses |= 1U << i;
            return 0;
        }
    }
    return err_set(err, -EINVAL, "--status: '%s' is not one of %s", name, known.data);
}

int audit_choice_settle(struct choice *choice, struct err *err)
{
    struct filter *filter = &choice->filter;
    filter->until_ms = INT64_MAX;
    int rc = parse_time("--since", choice->since, &filter->since_ms, err);
    if (rc == 0)
        rc = parse_time("--until", choice->until, &filter->until_ms, err);
    if (rc == 0 && choice->since && filter->since_ms > filter->until_ms)
        rc = err_set(err, -EINVAL, "--since is later than --until");
    for (size_t i = 0; rc == 0 && i < choice->statuses.count; i++)
        rc = add_status(filter, choice->statuses.items[i], err);
    for (size_t i = 0; rc == 0 && i < filter->hashes.count; i++) {
        const char *hash = filter->hashes.items[i];
        if (!hash[0] || hash[strspn(hash, "0123456789abcdefABCDEF")])
            rc = err_set(err, -EINVAL, "--hash: '%s' is not hexadecimal", hash);
    }
    return rc;
}

int audit_open_logs(const struct options *options, bool follow, struct readers *readers,
                    char **key_file, struct err *err)
{
    AUTO_POLICY policy = NULL;
    AUTO_STRLIST paths = {0};
    strlist_add_all(&paths, &options->operands);
    bool has_policy = options->policy_file || options->profile || options->settings.count;
    if ((has_policy || !paths.count) && options_policy(options, &policy, err) < 0)
        return -EINVAL;
    if (policy && key_file)
        *key_file = mem_strdup(policy->audit.key_file);
    if (policy && !paths.count && policy->audit.sink[0] != '/')
        return err_set(err, -EINVAL, "the audit sink is %s, which can't be read back: name a file",
                       policy->audit.sink);
    if (policy && !paths.count)
        strlist_add(&paths, policy->audit.sink);
    return readers_open(readers, &paths, follow, err);
}

int audit_walk(struct reader *reader, struct walk *walk, struct err *err)
{
    struct bytes line;
    struct entry entry;
    int rc = 0;
    while (!walk->stopped && (rc = reader_next(reader, &line, err)) > 0) {
        if (entry_scan(line, &entry) != ENTRY_RECORD)
            walk->skipped_lines++;
        else if (filter_matches(walk->filter, &entry))
            walk->visit(walk->context, &entry);
    }
    return rc < 0 ? rc : 0;
}

void audit_warn_of_skipped(uint64_t lines)
{
    if (lines)
        err_log("lines skipped as torn or not records: %" PRIu64, lines);
}

struct printer audit_printer(void)
{
    return (struct printer){buf_with_max(64 * MIB), buf_with_max(MIB)};
}

static bool is_printable_ascii(struct bytes text)
{
    bool printable = true;
    for (size_t i = 0; i < text.len; i++)
        printable &= text.data[i] >= ' ' && text.data[i] <= '~';
    return printable;
}

void audit_print_value(struct printer *printer, struct bytes value)
{
    bool is_text = value.len && value.data[0] == '"';
    struct bytes text = is_text ? entry_text(value, &printer->scratch) : value;
    if (!text.len || bytes_equal(value, "null"))
        buf_add_text(&printer->text, "-");
    else if (is_printable_ascii(text))
        buf_add(&printer->text, text.data, text.len);
    else
        text_add_escaped(&printer->text, text.data, text.len);
}

static void add_part(struct printer *printer, const char *lead, struct bytes value)
{
    if (!entry_text(value, &printer->scratch).len)
        return;
    buf_add_text(&printer->text, lead);
    audit_print_value(printer, value);
}

void audit_print_remark(struct printer *printer, const struct entry *entry)
{
    if (entry_is_run(entry)) {
        audit_print_value(printer, entry->error);
        return;
    }
    add_part(printer, "", entry->language);
    const char *lead = " ";
    for (struct bytes list = entry->touched, path; entry_next_item(&list, &path); lead = ", ")
        add_part(printer, lead, path);
    add_part(printer, ": ", entry->reason);
    add_part(printer, ": ", entry->error);
}

/* We write nothing else, but a log may have been through other tools. */
void audit_print_json(struct printer *printer, struct bytes json)
{
    if (json.len && is_printable_ascii(json)) {
        buf_add(&printer->text, json.data, json.len);
        return;
    }
    AUTO_BUF clean = buf_with_max(3 * json.len);
    text_add_clean(&clean, json.data, json.len);
    json_t *value = json_loadb(buf_text(&clean), clean.len, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
    record_add_json(&printer->text, value ? value : json_null());
    json_decref(value);
}

void audit_flush(struct printer *printer)
{
    if (!printer->status && printer->text.len)
        printer->status = output_bytes(buf_bytes(&printer->text));
    buf_truncate(&printer->text, 0);
}

void audit_end_line(struct printer *printer)
{
    buf_add_text(&printer->text, "\n");
    if (printer->text.len >= PRINT_BATCH)
        audit_flush(printer);
}

int audit_printer_close(struct printer *printer)
{
    audit_flush(printer);
    buf_free(&printer->text);
    buf_free(&printer->scratch);
    return printer->status;
}
