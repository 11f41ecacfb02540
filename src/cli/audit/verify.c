#include "audit/verify.h"
#include "base/text.h"
#include "cli/audit/command.h"
#include "cli/audit/logs.h"
#include "cli/output.h"

#include <ctype.h>
#include <string.h>

struct settings {
    const char *config;
    struct strlist key_files;
    const char *head;
    uint64_t from_seq;
};

static const struct flag flags[] = {
    AUDIT_CONFIG_FLAG(offsetof(struct settings, config)),
    {"key-file", 0, FLAG_LIST, offsetof(struct settings, key_files), "FILE",
     "the HMAC key (default: the policy's audit.key_file); repeat it if the key has changed"},
    {"head", 0, FLAG_TEXT, offsetof(struct settings, head), "SEQ:HASH",
     "a head that an earlier check printed; the log must still hold that record"},
    {"from", 0, FLAG_COUNT, offsetof(struct settings, from_seq), "SEQ",
     "start at this record, which must be there"},
    {0},
};

static const struct usage usage = {
    .name = "audit verify",
    .operands = "[FILE...]",
    .about = "Checks the log's hash chain, and names the first record that was edited, removed or "
             "reordered. Exits with 1 if there is one.\n" AUDIT_FILES_HELP,
    .examples = "fumehood audit verify --key-file audit.key audit.jsonl\n",
    .groups = OPTIONS_POLICY | OPTIONS_JSON,
    .flags = flags,
};

static bool parse_head(const char *text, struct chain_head *head)
{
    size_t digits = strspn(text, "0123456789");
    if (text[digits] != ':' || strlen(text + digits + 1) != CHAIN_HASH_SIZE - 1)
        return false;
    head->seq = strtoull(text, NULL, 10);
    for (size_t i = 0; i < CHAIN_HASH_SIZE; i++)
        head->hash[i] = (char)tolower((unsigned char)text[digits + 1 + i]);
    return head->seq && !head->hash[strspn(head->hash, "0123456789abcdef")];
}

static void add_field(struct buf *text, const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);
    if (json_is_integer(value))
        buf_printf(text, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    else
        text_add_escaped(text, json_string_value(value), json_string_length(value));
}

static void add_problem(struct buf *text, const json_t *problem)
{
    add_field(text, problem, "file");
    buf_add_text(text, ":");
    add_field(text, problem, "line");
    buf_add_text(text, ": ");
    add_field(text, problem, "message");
}

static void add_success(struct buf *text, const json_t *report)
{
    json_int_t records = json_integer_value(json_object_get(report, "records"));
    json_int_t skipped = json_integer_value(json_object_get(report, "skipped_lines"));
    add_field(text, report, "log");
    buf_printf(text, ": ok, %" JSON_INTEGER_FORMAT " record%s", records, records == 1 ? "" : "s");
    if (skipped) {
        buf_printf(text, "\n  not checked: %" JSON_INTEGER_FORMAT " line%s before record ", skipped,
                   skipped == 1 ? "" : "s");
        add_field(text, report, "first_seq");
    } else if (json_integer_value(json_object_get(report, "first_seq")) > 1) {
        buf_add_text(text, "\n  earlier records are not here; the first is ");
        add_field(text, report, "first_seq");
    }
    if (json_integer_value(json_object_get(report, "torn_lines"))) {
        buf_add_text(text, "\n  torn lines, as a crash leaves them: ");
        add_field(text, report, "torn_lines");
    }
    if (records) {
        buf_add_text(text, "\n  head ");
        add_field(text, report, "head");
    }
}

static int print_report(const json_t *report, bool json)
{
    if (json)
        return output_report(report);
    AUTO_BUF text = buf_with_max(MIB);
    const json_t *problem = json_object_get(report, "problem");
    if (json_is_object(problem))
        add_problem(&text, problem);
    else
        add_success(&text, report);
    buf_add_text(&text, "\n");
    return output_bytes(buf_bytes(&text));
}

static int verify_one(struct reader *reader, const struct strlist *key_files,
                      struct verify_options how, bool json)
{
    struct err err;
    AUTO_FREE struct chain_key *keys = mem_alloc((key_files->count + 1) * sizeof *keys);
    for (how.keys = keys; how.key_count < key_files->count; how.key_count++)
        if (chain_key_load(&keys[how.key_count], key_files->items[how.key_count], &err) < 0)
            return output_error(&err);
    json_t *report;
    if (verify_log(reader, &how, &report, &err) < 0)
        return output_error(&err);
    int status = print_report(report, json);
    bool ok = json_is_true(json_object_get(report, "ok"));
    json_decref(report);
    return status ? status : !ok;
}

static int verify(const struct options *options, const struct settings *settings)
{
    struct verify_options how = {.from_seq = settings->from_seq};
    if (settings->head && !parse_head(settings->head, &how.anchor))
        return options_refuse(&usage, "--head takes SEQ:HASH, as this command prints it");
    AUTO_LOGS logs = {0};
    struct err err;
    if (logs_open(&logs, (struct logs_order){options, settings->config}, &err) < 0)
        return output_error(&err);
    if (logs.readers.count > 1 && (settings->head || settings->from_seq))
        return options_refuse(&usage, "--head and --from are for one log at a time");
    /* To delete a log is the simplest way to edit it. */
    int worst = logs.has_missing;
    for (size_t i = 0; i < logs.readers.count && worst <= 1; i++) {
        AUTO_STRLIST key_files = {0};
        strlist_add_all(&key_files, &settings->key_files);
        logs_add_key_files(&logs, logs.readers.items[i], &key_files);
        int status = verify_one(logs.readers.items[i], &key_files, how, options->json);
        worst = status > worst ? status : worst;
    }
    return worst;
}

int audit_verify(int argc, char **argv)
{
    struct settings settings = {0};
    AUTO_OPTIONS options = {0};
    int status = options_parse(&usage, argc, argv, &options, &settings);
    if (status == OPTIONS_PARSED)
        status = verify(&options, &settings);
    strlist_free(&settings.key_files);
    return status;
}
