#include "base/path.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/perform.h"
#include "cli/source.h"

#include <string.h>

struct choices {
    const char *code;
    const char *language;
    const char *output_dir;
};

static const struct flag flags[] = {
    {"code", 'c', FLAG_TEXT, offsetof(struct choices, code), "CODE", "run this, not a file"},
    {"language", 'l', FLAG_TEXT, offsetof(struct choices, language), "LANGUAGE",
     SOURCE_LANGUAGE_HELP},
    {"output-dir", 0, FLAG_TEXT, offsetof(struct choices, output_dir), "DIR",
     "save the run's figures there"},
    {0},
};

static const struct usage usage = {
    .name = "run",
    .operands = "(FILE | - | -c CODE) [-- ARG...]",
    .about = "Runs code in a sandbox of its own. Its output is streamed untouched, and standard "
             "input is passed on. With --json, one result is printed instead. A FILE inside the "
             "work directory runs where it is; any other is copied in.\n" PERFORM_STATUS_HELP,
    .examples = "fumehood run -c 'print(6 * 7)'\n"
                "fumehood run --work-dir data --timeout 2m analysis.py -- 2024.csv\n"
                "fumehood run --profile strict --json untrusted.py\n"
                "fumehood run --output-dir figures plot.py\n"
                "echo 'uname -r' | fumehood run -l bash -\n",
    .groups = OPTIONS_POLICY | OPTIONS_SERVER | OPTIONS_JSON | OPTIONS_AGENT_ID | OPTIONS_METADATA |
              OPTIONS_ACCESS,
    .flags = flags,
};

/* The file's path relative to the work directory, or NULL if it lies elsewhere. */
static char *place_in(const char *work_dir, const char *path)
{
    AUTO_FREE char *top = work_dir ? realpath(work_dir, NULL) : NULL;
    AUTO_FREE char *file = top ? realpath(path, NULL) : NULL;
    if (!file || !path_within(file, top))
        return NULL;
    const char *below = file + strlen(top);
    return mem_strdup(below + (*below == '/'));
}

static int run_source(struct backend *backend, const struct source *source, struct request *request,
                      const char *output_dir)
{
    AUTO_FREE char *place = source->path && backend_policy(backend)
                                ? place_in(backend_policy(backend)->work_dir, source->path)
                                : NULL;
    request->language = source->language;
    request->code = buf_bytes(&source->code);
    request->filename = place ? place : source->path ? path_name(source->path) : NULL;
    request->save = place != NULL;
    return perform(backend, request, output_dir);
}

int command_run(int argc, char **argv)
{
    struct choices choices = {0};
    AUTO_OPTIONS options = {0};
    int status = options_parse(&usage, argc, argv, &options, &choices);
    if (status != OPTIONS_PARSED)
        return status;
    const struct strlist *operands = &options.operands;
    size_t files = choices.code ? 0 : 1;
    if (operands->count < files)
        return options_refuse(&usage, "nothing to run: give a FILE, - or -c CODE");
    if (options.before_dashes > files)
        return options_refuse(&usage, "unexpected '%s'; the program's arguments follow --",
                              operands->items[files]);

    struct err err;
    const char *operand = files ? operands->items[0] : NULL;
    AUTO_SOURCE source = {0};
    AUTO_BACKEND backend = NULL;
    if (backend_open(&options, &backend, &err) < 0 ||
        source_load(&source, backend_policy(backend), operand, choices.code, choices.language,
                    &err) < 0)
        return output_error(&err);
    struct request request = {
        .kind = REQUEST_RUN,
        .pass_input = !operand || strcmp(operand, "-") != 0,
    };
    if (operands->count > files)
        request.args = (struct strlist){operands->items + files, operands->count - files};
    return run_source(backend, &source, &request, choices.output_dir);
}
