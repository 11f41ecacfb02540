#include "run/review.h"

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

bool review_program(const struct program *program, struct transcript *transcript)
{
    const struct policy *policy = program->request.policy;
    const char *command = program_command(program);
    if (!review_allows_command(program->setup, command)) {
        AUTO_FREE char *text = mem_printf("command %.200s is not in allowed_commands", command);
        transcript_add_finding(transcript, 1, 1, bytes_of(text));
        return true;
    }
    if (program->language && program->language->kind == LANGUAGE_SHELL &&
        (policy->validator.mode != VALIDATOR_OFF || program->request.kind == REQUEST_VALIDATE))
        shell_validate(program->code, policy, transcript->findings);
    return policy->validator.mode == VALIDATOR_BLOCK && json_array_size(transcript->findings);
}

void review_add_warnings(const struct program *program, struct transcript *transcript)
{
    const struct layout *layout = &program->setup->layout;
    for (size_t i = 0; i < layout->warnings.count; i++)
        transcript_warn(transcript, "%s", layout->warnings.items[i]);
    AUTO_FREE char *caller = program->request.caller && layout->work_dir
                                 ? realpath(program->request.caller, NULL)
                                 : NULL;
    if (caller && !path_holder(&layout->guarded, caller) && path_within(caller, layout->work_dir))
        transcript_warn(transcript,
                        "the work directory holds the calling program, %s, so a run can change it",
                        caller);
}
