#include "run/review.h"

#include "base/frame.h"
#include "base/path.h"
#include "shell/validator.h"

#include <string.h>

bool review_allows_command(const struct pool_setup *setup, const char *command)
{
    const struct interpreter *python = setup->interpreter;
    const struct policy *policy = setup->policy;
    if (policy->any_command || shell_command_listed(policy, command))
        return true;
    return python && strcmp(command, "python3") == 0 &&
           shell_command_listed(policy, python->executable);
}

bool review_allows_python(const struct pool_setup *setup)
{
    return setup->interpreter && review_allows_command(setup, "python3");
}

static void refuse_command(struct transcript *transcript, long line, const char *command)
{
    AUTO_FREE char *text = mem_printf("command %.200s is not in allowed_commands", command);
    transcript_add_finding(transcript, line, 1, bytes_of(text));
}

static bool findings_reject(const struct policy *policy, const struct transcript *transcript)
{
    return policy->validator.mode == VALIDATOR_BLOCK && json_array_size(transcript->findings);
}

bool review_program(const struct program *program, struct transcript *transcript)
{
    const struct policy *policy = program->request.policy;
    const char *command = program_command(program);
    if (!review_allows_command(program->setup, command)) {
        refuse_command(transcript, 1, command);
        return true;
    }
    if (program->language && program->language->kind == LANGUAGE_SHELL &&
        (policy->validator.mode != VALIDATOR_OFF || program->request.kind == REQUEST_VALIDATE))
        shell_validate(program->code, policy, transcript->findings);
    return findings_reject(policy, transcript);
}

/* Cuts `names` after the first. */
static bool allows_any(const struct pool_setup *setup, char *names)
{
    for (const char *name; (name = strsep(&names, " "));)
        if (review_allows_command(setup, name))
            return true;
    return false;
}

static void review_shell_at(const struct policy *policy, struct bytes script, long line,
                            struct transcript *transcript)
{
    json_t *findings = json_array(), *finding;
    shell_validate(script, policy, findings);
    for (size_t i = 0; (finding = json_array_get(findings, i)); i++)
        transcript_add_finding(transcript,
                               line - 1 + json_integer_value(json_object_get(finding, "line")),
                               json_integer_value(json_object_get(finding, "column")),
                               bytes_of(json_string_value(json_object_get(finding, "text"))));
    json_decref(findings);
}

bool review_magics(const struct program *program, struct bytes pairs, struct transcript *transcript)
{
    const struct policy *policy = program->request.policy;
    bool refused = false;
    for (struct bytes key, value; frame_next(&pairs, &key, &value);) {
        AUTO_FREE char *copy = mem_copy(value.data, value.len);
        char *text;
        long line = strtol(copy, &text, 10) & INT32_MAX;
        text += *text == ':';
        if (bytes_equal(key, "shell")) {
            struct bytes script = {text, value.len - (size_t)(text - copy)};
            review_shell_at(policy, script, line, transcript);
        } else if (bytes_equal(key, "program") && !refused && !allows_any(program->setup, text)) {
            refuse_command(transcript, line, text);
            refused = true;
        }
    }
    return refused || findings_reject(policy, transcript);
}

void review_add_warnings(const struct program *program, struct transcript *transcript)
{
    const struct layout *layout = &program->setup->layout;
    for (size_t i = 0; i < layout->warnings.count; i++)
        transcript_warn(transcript, "%s", layout->warnings.items[i]);
    AUTO_FREE char *caller =
        program->request.caller && layout->work_dir && !layout->host_folders.review
            ? realpath(program->request.caller, NULL)
            : NULL;
    if (caller && !path_holder(&layout->guarded, caller) && path_within(caller, layout->work_dir))
        transcript_warn(transcript,
                        "the work directory holds the calling program, %s, so a run can change it",
                        caller);
}
