#include "cli/commands.h"
#include "cli/options.h"
#include "cli/output.h"
#include "cli/setup/steps.h"
#include "sandbox/host.h"

#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

struct choices {
    bool apply;
};

static const struct flag flags[] = {
    {"apply", 0, FLAG_SWITCH, offsetof(struct choices, apply), NULL,
     "run the steps that are left; needs root"},
    {0},
};

static const struct usage usage = {
    .name = "setup",
    .about =
        "Prints, as a shell script, what would prepare this host: a system user named " HOST_ACCOUNT
        " with no home or login, its folder " HOST_ACCOUNT_DIR " mounted "
        "noexec, nosuid and nodev, and an AppArmor profile that lets this binary use user "
        "namespaces. fumehood runs without any of it. Steps that are done are commented out, "
        "so it is safe to repeat.",
    .examples = "fumehood setup\n"
                "sudo \"$(command -v fumehood)\" setup --apply\n",
    .groups = OPTIONS_JSON,
    .flags = flags,
};

static const struct {
    const char *name;
    const char *words;
} states[] = {
    [STEP_TO_DO] = {"to_do", "to do"},
    [STEP_DONE] = {"done", "done"},
    [STEP_NOT_NEEDED] = {"not_needed", "not needed"},
    [STEP_BLOCKED] = {"blocked", "blocked"},
};

static void print_step(const struct step *step)
{
    printf("\n# %s (%s): %s\n", step->name, states[step->state].words, step->purpose);
    if (step->note)
        printf("# Note: %s.\n", step->note);
    for (const char *line = buf_text(&step->commands); *line;) {
        int len = (int)strcspn(line, "\n");
        printf("%s%.*s\n", step->state == STEP_TO_DO ? "" : "#   ", len, line);
        line += len + (line[len] == '\n');
    }
    if (step->state == STEP_BLOCKED)
        puts("exit 1");
}

static int print_steps(bool json)
{
    AUTO_STEP step = {0};
    json_auto_t *report = json_array();
    if (!json)
        puts("#!/bin/sh\n# 'fumehood setup --apply' runs this, as root.\nset -e");
    for (size_t i = 0; step_inspect(i, &step); i++) {
        if (!json)
            print_step(&step);
        json_array_append_new(report,
                              json_pack("{ss ss ss ss? ss}", "step", step.name, "state",
                                        states[step.state].name, "purpose", step.purpose, "note",
                                        step.note, "commands", buf_text(&step.commands)));
    }
    return json ? output_json(report) : 0;
}

/* Nothing of the caller's environment decides what root runs. */
static int run_commands(const struct step *step, struct err *err)
{
    char *argv[] = {"sh", "-ec", mem_printf("exec >&2\n%s", buf_text(&step->commands)), NULL};
    char *env[] = {"PATH=/usr/sbin:/usr/bin:/sbin:/bin", NULL};
    pid_t pid;
    int status, code = posix_spawn(&pid, "/bin/sh", NULL, NULL, argv, env);
    free(argv[2]);
    if (code)
        return err_set(err, -code, "cannot start /bin/sh: %s", strerror(code));
    if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0 || status != 0)
        return err_set(err, -EIO, "the step '%s' failed; those before it are done", step->name);
    return 0;
}

static int apply_steps(struct err *err)
{
    AUTO_STEP step = {0};
    if (geteuid() != 0)
        return err_set(err, -EPERM, "--apply needs root; without it, the steps are only printed");
    for (size_t i = 0; step_inspect(i, &step); i++)
        if (step.state == STEP_BLOCKED)
            return err_set(err, -EEXIST, "nothing was changed: %s", step.note);
    umask(022);
    for (size_t i = 0; step_inspect(i, &step); i++) {
        if (step.state != STEP_TO_DO)
            continue;
        if (run_commands(&step, err) < 0)
            return -EIO;
        if (step_inspect(i, &step) && step.state != STEP_DONE)
            return err_set(err, -EIO, "the step '%s' ran, but did not take effect", step.name);
    }
    return 0;
}

static int print_summary(void)
{
    AUTO_STEP step = {0};
    for (size_t i = 0; step_inspect(i, &step); i++)
        printf("%-10s%s%s%s\n", step.name, states[step.state].words, step.note ? ": " : "",
               step.note ? step.note : "");
    return 0;
}

int command_setup(int argc, char **argv)
{
    struct choices choices = {0};
    AUTO_OPTIONS options = {0};
    int status = options_parse(&usage, argc, argv, &options, &choices);
    if (status != OPTIONS_PARSED)
        return status;
    struct err err;
    if (choices.apply && apply_steps(&err) < 0)
        return output_error(&err);
    return choices.apply && !options.json ? print_summary() : print_steps(options.json);
}
