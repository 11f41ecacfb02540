/* `fumehood audit`: picks the command. */
#include "cli/audit/command.h"

#include "cli/commands.h"
#include "cli/options.h"
#include "cli/output.h"

#include <string.h>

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
