#include "cli/audit/command.h"
#include "cli/output.h"

static const struct flag flags[] = {
    AUDIT_CHOICE_FLAGS,
    {"status", 0, FLAG_LIST, AUDIT_CHOICE(statuses), "STATUS", "with this status; may repeat"},
    {"hash", 0, FLAG_LIST, AUDIT_CHOICE(filter.hashes), "HEX",
     "whose code's SHA-256 starts so; may repeat"},
    {"session", 0, FLAG_LIST, AUDIT_CHOICE(filter.sessions), "ID", "of this session; may repeat"},
    {"request-id", 0, FLAG_LIST, AUDIT_CHOICE(filter.request_ids), "ID",
     "of this request; may repeat"},
    {"has-violations", 0, FLAG_SWITCH, AUDIT_CHOICE(filter.has_violations), NULL,
     "in which the validator found something"},
    {0},
};

static const struct usage usage = {
    .name = "audit query",
    .operands = "[FILE...]",
    .about = "Prints the records that meet all the conditions, one a line: time, request, status, "
             "exit code, milliseconds, code hash, tenant, agent and error, separated by tabs. "
             "With --json it prints them whole.\n" AUDIT_FILES_HELP,
    .examples = "fumehood audit query --since 24h --status rejected --agent coder\n",
    .groups = OPTIONS_POLICY | OPTIONS_JSON,
    .flags = flags,
};

struct query {
    struct printer printer;
    struct walk walk;
    bool json;
};

static void print_columns(struct printer *printer, const struct entry *entry)
{
    const struct bytes columns[] = {
        entry->timestamp,   entry->request_id, entry->status_name, entry->exit_code,
        entry->duration_ms, entry->code_hash,  entry->tenant,      entry->agent_id,
    };
    for (size_t i = 0; i < COUNT_OF(columns); i++) {
        audit_print_value(printer, columns[i]);
        buf_add_text(&printer->text, "\t");
    }
    audit_print_remark(printer, entry);
}

static void print_record(void *context, const struct entry *entry)
{
    struct query *query = context;
    if (!query->json)
        print_columns(&query->printer, entry);
    else if (entry->is_printable)
        buf_add(&query->printer.text, entry->line.data, entry->line.len);
    else
        audit_print_json(&query->printer, entry->line);
    audit_end_line(&query->printer);
    query->walk.stopped = query->printer.status;
}

static int query_logs(const struct options *options, struct choice *choice)
{
    AUTO_READERS readers = {0};
    struct err err;
    if (audit_choice_settle(choice, &err) < 0 ||
        audit_open_logs(options, false, &readers, NULL, &err) < 0)
        return output_error(&err);
    struct query query = {audit_printer(), {&choice->filter, print_record, &query}, options->json};
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < readers.count; i++)
        rc = audit_walk(&readers.items[i], &query.walk, &err);
    int status = audit_printer_close(&query.printer);
    audit_warn_of_skipped(query.walk.skipped_lines);
    return rc < 0 ? output_error(&err) : status;
}

int audit_query(int argc, char **argv)
{
    struct choice choice = {0};
    AUTO_OPTIONS options = {0};
    int status = options_parse(&usage, argc, argv, &options, &choice);
    if (status == OPTIONS_PARSED)
        status = query_logs(&options, &choice);
    audit_choice_free(&choice);
    return status;
}
