#include "cli/perform.h"

#include "base/fd.h"
#include "base/member.h"
#include "cli/changes/question.h"
#include "cli/gallery.h"
#include "cli/output.h"
#include "cli/remedy.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

static int exit_status(const struct ending *ending)
{
    static const struct {
        const char *status;
        int exit_status;
    } fixed[] = {{"ok", 0}, {"timeout", EXIT_TIMEOUT}, {"rejected", EXIT_REJECTED}};
    if (ending->audit_failed)
        return EXIT_OURS;
    for (size_t i = 0; i < COUNT_OF(fixed); i++)
        if (member_is(ending->result, "status", fixed[i].status))
            return fixed[i].exit_status;
    if (!member_is(ending->result, "status", "error") &&
        !member_is(ending->result, "status", "limit"))
        return EXIT_OURS;
    int number = (int)json_integer_value(json_object_get(ending->result, "signal"));
    int code = (int)json_integer_value(json_object_get(ending->result, "exit_code")) & 0xff;
    /* Something kept the program from starting. */
    if (!number && !code && member_is(ending->result, "status", "error"))
        return EXIT_OURS;
    /* A limit is a failure even if the program that reached it went on to exit with 0. */
    return number > 0 && number < 128 ? 128 + number : code ? code : 128 + SIGKILL;
}

/* Our lines start on a line of their own. */
static void end_line(struct ending *ending)
{
    if (ending->mid_line)
        fd_write_all(STDERR_FILENO, "\n", 1);
    ending->mid_line = false;
}

static void say(struct ending *ending, const char *text)
{
    if (!*text)
        return;
    end_line(ending);
    err_log("%s", text);
}

static const char *errors_of(const struct ending *ending)
{
    return member_text_or(ending->result, ending->on_terminal ? "stdout" : "stderr", "");
}

/* An ordinary failure has spoken for itself. Anything else gets the result's sentence. */
static void explain(struct ending *ending)
{
    const json_t *denials = json_object_get(ending->result, "denials");
    const json_t *warnings = json_object_get(ending->result, "warnings");
    const char *message = member_text_or(ending->result, "message", "");
    /* A program that was not found had no chance to say so. */
    bool absent = exit_status(ending) == EXIT_NOT_FOUND && !*errors_of(ending);
    json_int_t number = json_integer_value(json_object_get(ending->result, "signal"));
    bool typed_ctrl_c = ending->on_terminal && number == SIGINT;
    bool exited = json_is_integer(json_object_get(ending->result, "exit_code"));
    bool ordinary = member_is(ending->result, "status", "error") && !absent &&
                    !json_array_size(denials) && (exited || typed_ctrl_c);
    for (size_t i = 0; i < json_array_size(warnings); i++)
        if (json_is_string(json_array_get(warnings, i)))
            say(ending, json_string_value(json_array_get(warnings, i)));
    if (ending->signal == SIGTSTP)
        say(ending, "a run can't be suspended, so it was cancelled; start it with & instead");
    else if (!ordinary)
        say(ending, message);
    AUTO_STRLIST said = {0};
    for (size_t i = 0; i < json_array_size(denials); i++) {
        const char *hint = member_text_or(json_array_get(denials, i), "hint", "");
        if (!strcasestr(message, hint) && !strlist_has(&said, hint))
            say(ending, hint);
        strlist_add(&said, hint);
    }
}

/* No flag loosens a server's policy. */
static void advise(struct ending *ending, const struct backend *backend,
                   const struct request *request)
{
    const json_t *result = ending->result;
    if (!backend_policy(backend) || ending->signal ||
        !(member_is(result, "status", "error") || member_is(result, "status", "rejected")))
        return;
    const char *errors = errors_of(ending);
    int status = exit_status(ending);
    bool unstarted = request->kind == REQUEST_EXEC && !*errors &&
                     (status == EXIT_NOT_FOUND || status == EXIT_REJECTED);
    struct remedy_case failed = {backend_options(backend), backend_policy(backend), result, errors,
                                 unstarted ? request->args.items[0] : NULL};
    AUTO_FREE char *flags = remedy_find(&failed);
    if (!flags)
        return;
    end_line(ending);
    err_log("if you trust the run with it, add: %s", flags);
}

static int keep_outputs(struct ending *ending, int dir_fd, const char *output_dir, bool json)
{
    const json_t *outputs = json_object_get(ending->result, "outputs");
    struct err err;
    if (!json_array_size(outputs))
        return 0;
    if (!output_dir) {
        if (!json && isatty(STDERR_FILENO))
            say(ending, "the run made figures; --output-dir DIR would keep them");
        return 0;
    }
    end_line(ending);
    return gallery_save(dir_fd, output_dir, outputs, &err) < 0 ? output_error(&err) : 0;
}

static int conclude(struct ending *ending, int dir_fd, const char *output_dir, bool json)
{
    if (ending->lost_errno) {
        err_log("cannot write the output: %s", strerror(ending->lost_errno));
        return EXIT_OURS;
    }
    if (ending->signal == SIGPIPE)
        return EXIT_OURS;
    int trouble = keep_outputs(ending, dir_fd, output_dir, json);
    if (!json)
        explain(ending);
    else if (output_json(ending->result) != 0)
        return EXIT_OURS;
    return trouble ? trouble : exit_status(ending);
}

int perform(struct backend *backend, const struct request *request, const char *output_dir)
{
    struct err err;
    bool json = backend_options(backend)->json;
    AUTO_FD dir_fd = output_dir ? gallery_open(backend_policy(backend), output_dir, &err) : -1;
    AUTO_ENDING ending = {0};
    if ((output_dir && dir_fd < 0) || backend_perform(backend, request, !json, &ending, &err) < 0) {
        end_line(&ending);
        return output_error(&err);
    }
    int status = conclude(&ending, dir_fd, output_dir, json);
    if (!json && !ending.lost_errno)
        advise(&ending, backend, request);
    const char *change_set = member_text(ending.result, "change_set");
    if (change_set && !json) {
        end_line(&ending);
        if (changes_conclude(backend, change_set, !ending.signal) != 0)
            status = EXIT_OURS;
    }
    backend_close(backend);
    return ending.signal ? ending_raise(&ending) : status;
}
