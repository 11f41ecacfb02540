#include "cli/audit/choice.h"
#include "cli/audit/command.h"
#include "cli/audit/logs.h"
#include "cli/audit/printer.h"
#include "cli/output.h"

static const struct flag flags[] = {
    AUDIT_CHOICE_FLAGS,
    {"status", 0, FLAG_LIST, AUDIT_CHOICE(statuses), "STATUS", "with this status; may repeat"},
    {"hash", 0, FLAG_LIST, AUDIT_CHOICE(filter.hashes), "HEX",
     "whose code's SHA-256 starts so; may repeat"},
    {"session", 0, FLAG_LIST, AUDIT_CHOICE(filter.sessions), "ID", "of this session; may repeat"},
    {"request-id", 0, FLAG_LIST, AUDIT_CHOICE(filter.request_ids), "ID",
     "of this request; may repeat"},
    {"trace-id", 0, FLAG_LIST, AUDIT_CHOICE(filter.trace_ids), "HEX",
     "whose trace's id starts so; may repeat"},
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
    .examples = "fumehood audit query --since 24h --status rejected --agent coder\n"
                "fumehood audit query --config service.yaml --tenant beta --json\n",
    .groups = OPTIONS_POLICY | OPTIONS_JSON,
    .flags = flags,
};

struct query {
    struct printer *printer;
    bool json;
};

static void print_columns(struct printer *printer, const struct entry *entry)
{
    const struct bytes columns[] = {
        entry->timestamp,   entry->request_id, entry->status_name, entry->exit_code,
        entry->duration_ms, entry->code_hash,  entry->tenant,      entry->agent_id,
    };
    for (size_t i = 0; i < COUNT_OF(columns); i++) {
        printer_add_value(printer, columns[i]);
        printer_add(printer, bytes_of("\t"));
    }
    printer_add_remark(printer, entry);
}

static bool print_record(void *context, const struct entry *entry)
{
    struct query *query = context;
    if (!query->json)
        print_columns(query->printer, entry);
    else if (entry->is_printable)
        printer_add(query->printer, entry->line);
    else
        printer_add_json(query->printer, entry->line);
    printer_end_line(query->printer);
    return !printer_has_failed(query->printer);
}

static int query_logs(const struct options *options, struct choice *choice)
{
    AUTO_LOGS logs = {0};
    struct err err;
    if (audit_choice_open(choice, options, false, &logs, &err) < 0)
        return output_error(&err);
    struct query query = {printer_new(false), options->json};
    struct visitor visitor = {&choice->filter, print_record, &query};
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < logs.readers.count; i++)
        rc = logs_walk(&logs, logs.readers.items[i], visitor, &err);
    if (rc == 0 && !printer_has_failed(query.printer))
        rc = logs_check_tenants(&logs, &err);
    int status = printer_close(query.printer);
    logs_warn_of_skipped(&logs);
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
