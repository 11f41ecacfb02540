#include "base/member.h"
#include "base/text.h"
#include "cli/backend.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "cli/source.h"
#include "planner/languages.h"

#include <string.h>

#define EXIT_FINDINGS 1

struct choices {
    const char *code;
    const char *language;
};

static const struct flag flags[] = {
    {"code", 'c', FLAG_TEXT, offsetof(struct choices, code), "CODE", "check this, not a file"},
    {"language", 'l', FLAG_TEXT, offsetof(struct choices, language), "LANGUAGE",
     "python, bash or sh; else by extension or #! line, else python"},
    {0},
};

static const struct usage usage = {
    .name = "check",
    .operands = "(FILE... | - | -c CODE)",
    .about = "Validates Python or shell code against the policy, and runs none of it. Each finding "
             "is printed as FILE:LINE:COLUMN: TEXT.\n"
             "Exit status: 0 with no findings; 1 with any; 125 if a file could not be checked.",
    .examples = "fumehood check --profile strict solution.py\n"
                "fumehood check --json *.py setup.sh\n",
    .groups = OPTIONS_POLICY | OPTIONS_SERVER | OPTIONS_JSON | OPTIONS_AGENT_ID,
    .flags = flags,
};

static int validate(struct backend *backend, const char *operand, const struct choices *choices,
                    struct ending *ending, struct err *err)
{
    AUTO_SOURCE source = {0};
    if (source_load(&source, backend_policy(backend), operand, choices->code, choices->language,
                    err) < 0)
        return -EINVAL;
    const struct language *language = language_find(source.language, NULL);
    if (language && language->kind == LANGUAGE_OTHER)
        return err_set(err, -ENOTSUP, "%s was not checked: the validator does not read %s code",
                       operand, language->name);
    struct request request = {
        .kind = REQUEST_VALIDATE,
        .language = source.language,
        .code = buf_bytes(&source.code),
    };
    if (backend_perform(backend, &request, false, ending, err) < 0)
        return err_wrap(err, -EIO, "%s", operand);
    /* A validator that timed out has no findings, and that must not read as a clean file. */
    const char *status = member_text(ending->result, "status");
    const char *message = member_text(ending->result, "message");
    if ((status && strcmp(status, "ok") != 0 && strcmp(status, "rejected") != 0) ||
        !json_is_array(json_object_get(ending->result, "findings")))
        return err_set(err, -EIO, "%s was not checked: %s", operand,
                       message ? message : "no verdict came");
    return 0;
}

static int print_findings(const char *name, const json_t *findings)
{
    AUTO_BUF lines = buf_with_max(GIB);
    for (size_t i = 0; i < json_array_size(findings); i++) {
        const json_t *finding = json_array_get(findings, i);
        const json_t *text = json_object_get(finding, "text");
        text_add_escaped(&lines, name, strlen(name));
        buf_printf(&lines, ":%lld:%lld: ", json_integer_value(json_object_get(finding, "line")),
                   json_integer_value(json_object_get(finding, "column")));
        text_add_escaped(&lines, json_string_value(text), json_string_length(text));
        buf_add_text(&lines, "\n");
    }
    return output_bytes(buf_bytes(&lines));
}

/* Adds to `report`, or prints if that is NULL. Returns an exit status. */
static int check_one(struct backend *backend, const char *operand, const struct choices *choices,
                     json_t *report)
{
    struct err err;
    AUTO_ENDING ending = {0};
    int rc = validate(backend, operand, choices, &ending, &err);
    if (ending.signal) {
        backend_close(backend);
        exit(ending_raise(&ending));
    }
    if (rc < 0)
        return output_error(&err);
    json_t *findings = json_object_get(ending.result, "findings");
    if (report)
        json_array_append_new(
            report, json_pack("{so sO}", "file", codec_json_string(operand), "findings", findings));
    else if (print_findings(operand, findings) != 0)
        return EXIT_OURS;
    return json_array_size(findings) ? EXIT_FINDINGS : 0;
}

int command_check(int argc, char **argv)
{
    struct choices choices = {0};
    AUTO_OPTIONS options = {0};
    int status = options_parse(&usage, argc, argv, &options, &choices);
    if (status != OPTIONS_PARSED)
        return status;
    if ((choices.code != NULL) == (options.operands.count > 0))
        return options_refuse(&usage, "give the files to check, or else -c CODE");
    if (choices.code)
        strlist_add(&options.operands, "-c");

    struct err err;
    AUTO_BACKEND backend = NULL;
    if (backend_open(&options, &backend, &err) < 0)
        return output_error(&err);
    json_auto_t *report = options.json ? json_array() : NULL;
    int worst = 0;
    for (size_t i = 0; i < options.operands.count; i++) {
        status = check_one(backend, options.operands.items[i], &choices, report);
        worst = status > worst ? status : worst;
    }
    return report && output_report(report) != 0 ? EXIT_OURS : worst;
}
