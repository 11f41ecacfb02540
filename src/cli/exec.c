#include "cli/commands.h"
#include "cli/output.h"
#include "cli/perform.h"

static const struct usage usage = {
    .name = "exec",
    .operands = "-- PROGRAM [ARG...]",
    .about = "Runs a program in a sandbox of its own, with no shell in between. Its output is "
             "streamed untouched, and standard input is passed on. With --json, one result is "
             "printed instead.\n" PERFORM_STATUS_HELP,
    .examples = "fumehood exec -- ls -l /\n"
                "fumehood exec --work-dir project --timeout 5m -- make test\n"
                "fumehood exec --tty --profile coding --work-dir . -- bash\n"
                "fumehood exec --publish 8000 --timeout 1h -- python3 -m http.server\n"
                "fumehood exec --allow-host example.com -- curl https://example.com\n",
    .groups = OPTIONS_POLICY | OPTIONS_SERVER | OPTIONS_JSON | OPTIONS_AGENT_ID | OPTIONS_METADATA |
              OPTIONS_ACCESS,
    /* So that the program's own options can never be taken for ours, and loosen its policy. */
    .operand_ends_options = true,
};

int command_exec(int argc, char **argv)
{
    AUTO_OPTIONS options = {0};
    int status = options_parse(&usage, argc, argv, &options, NULL);
    if (status != OPTIONS_PARSED)
        return status;
    if (!options.operands.count)
        return options_refuse(&usage, "nothing to run: give a PROGRAM");

    struct err err;
    AUTO_BACKEND backend = NULL;
    if (backend_open(&options, &backend, &err) < 0)
        return output_error(&err);
    struct request request = {.kind = REQUEST_EXEC, .args = options.operands, .pass_input = true};
    return perform(backend, &request, NULL);
}
