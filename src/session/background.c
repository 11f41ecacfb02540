/* A process is noted in the audit log, admitted and reviewed as a run, given its streams, launched,
 * and ends. The functions stand in the reverse of that order. */
#include "session/background.h"

#include "base/text.h"
#include "sandbox/errand.h"
#include "session/call.h"
#include "session/execution.h"
#include "session/paths.h"
#include "session/process_tap.h"

#include <signal.h>
#include <string.h>

/* What the kernel takes as one argument, as which bash gets the text. */
#define SCRIPT_MAX (128 * KIB - 1)
#define COMMAND_SHOWN_MAX 1000
#define DEFAULT_TERM "xterm-256color"

struct background {
    struct background_order order;
    const struct session_parts *parts;
    char id[CODEC_UUID_SIZE];
    struct request request; /* owns its lists and tags, and borrows the next three */
    char *command;
    char *cwd;
    char *agent_id;

    struct session_call *starting; /* until its caller can be answered */
    bool answered;
    bool known;
    struct run *run; /* until it is released */
    bool ending;     /* the run takes nothing more */
    struct run_end end;
    char *postscript;
    json_t *result;

    struct process_streams *streams;
    struct process_tap tap; /* zero if it has none */
    struct strlist argv;
    struct launch launch;
    struct exit_watch watch;
    pid_t pid;   /* while it runs */
    bool killed; /* by its caller */
};

static bool has_terminal(const struct background *process)
{
    return process->order.terminal.columns > 0;
}

static json_t *describe(const struct background *process, bool running)
{
    struct bytes shown = {process->command, strnlen(process->command, COMMAND_SHOWN_MAX)};
    shown.len -= text_partial_tail(shown.data, shown.len);
    return json_pack("{ss so sb sb}", "process_id", process->id, "command", codec_json_text(shown),
                     "tty", has_terminal(process), "running", running);
}

static void on_done(void *context, const struct outcome *outcome)
{
    struct background *process = context;
    process->result = json_incref(outcome->result);
    if (process->starting)
        session_call_answer(mem_take(&process->starting), describe(process, false));
    if (process->tap.ended)
        process->tap.ended(process->tap.context, process->result);
    process->order.changed(process->order.context);
}

static void on_failed(void *context, const struct err *err)
{
    struct background *process = context;
    session_call_fail(mem_take(&process->starting), err);
}

static void release(void *context)
{
    struct background *process = context;
    process->run = NULL;
    gate_leave(process->parts->gate, GATE_BACKGROUND);
}

static void finish(void *context)
{
    struct background *process = context;
    const struct session_parts *parts = process->parts;
    struct run_end *end = &process->end;
    process_streams_finish(process->streams);
    if (supervisor_is_gone(parts->supervisor))
        end->postscript = process->postscript = execution_take_box_end(parts, end);
    end->background = (struct background_end){
        .applies = true,
        .may_be_a_limit = !process->killed && ending_may_be_a_kill(end->status),
        .leaves_network = shared_box_notes_are_claimed(parts->shared),
    };
    end->extra = json_pack("{so}", "session_id", codec_json_string(parts->id));
    process->ending = true;
    run_end(process->run, end);
}

static void on_exit_notice(void *context, const struct exit_notice *notice)
{
    struct background *process = context;
    if (!process->pid || (notice->pid && notice->pid != process->pid))
        return;
    process->pid = 0;
    run_stop_clock(process->run, 0);
    process->end.status = notice->status;
    process->end.peak_bytes = notice->peak_bytes;
    process->end.unseen_cpu_us = notice->cpu_us;
    shared_box_confirm_guards(process->parts->shared, finish, process);
}

static void stop(void *context)
{
    background_signal(context, SIGKILL);
}

static void on_launched(void *context, pid_t pid, int exec_errno)
{
    struct background *process = context;
    if (exec_errno)
        launcher_note_failure(&process->end, exec_errno);
    if (!(process->pid = pid)) {
        finish(process);
        return;
    }
    run_start_clock(process->run);
    if (process->tap.launched) {
        process_streams_pause(process->streams, true);
        process->tap.launched(process->tap.context, pid);
    }
    session_call_answer(mem_take(&process->starting), describe(process, true));
    if (run_is_stopped(process->run))
        stop(process);
}

static void launch(struct background *process, int streams_rc)
{
    const struct program *program = run_program(process->run);
    if (streams_rc < 0 && !run_is_stopped(process->run))
        err_set(&process->end.fault, streams_rc, "can't make a process's %s: %s",
                has_terminal(process) ? "terminal" : "pipes", strerror(-streams_rc));
    if (streams_rc < 0) {
        finish(process);
        return;
    }
    if (program->language) {
        strlist_add(&process->argv, program_command(program));
        strlist_add(&process->argv, "-c");
        strlist_add(&process->argv, "--");
        strlist_push(&process->argv, mem_copy(program->code.data, program->code.len));
    }
    process->launch.argv = program->language ? &process->argv : &process->request.args;
    launcher_start(process->parts->launcher, &process->launch);
}

static void on_terminal(void *context, int code, int *ends)
{
    struct background *process = context;
    launch(process,
           code < 0 ? code
                    : process_streams_open_terminal(process->streams, ends, process->order.terminal,
                                                    process->launch.streams));
}

static void open_streams(void *context)
{
    struct background *process = context;
    const struct box *box = process->parts->box;
    if (run_is_decided(process->run) || supervisor_is_gone(process->parts->supervisor))
        finish(process);
    else if (has_terminal(process))
        errand_open_pty(box_init_link(box), on_terminal, process);
    else
        launch(process, process_streams_open_pipes(process->streams, box_plan(box),
                                                   process->launch.streams));
}

static void start(void *context)
{
    struct background *process = context;
    run_use_box(process->run, process->parts->box, true);
    shared_box_confirm_guards(process->parts->shared, open_streams, process);
}

static void on_noted(void *context, const struct setback *setback)
{
    static const struct run_driver driver = {start, stop, .release = release};
    struct background *process = context;
    const struct session_parts *parts = process->parts;
    struct err err;
    if (setback || gate_enter(parts->gate, GATE_BACKGROUND, &err) < 0) {
        on_failed(process, setback ? &setback->err : &err);
        return;
    }
    struct run_hooks hooks = {NULL, on_done, on_failed, process};
    process->run = run_new(parts->runs, &process->request, &hooks, &driver, process);
    run_admit(process->run, pool_hold(parts->pool), parts->id);
}

static void on_answered(void *context, json_t *answer, const struct err *err)
{
    struct background *process = context;
    process->answered = true;
    process->known = !err;
    if (err) /* nobody will learn its id */
        stop(process);
    process->order.reply.done(process->order.reply.context, answer, err);
}

static void on_output(void *context, enum stream stream, struct bytes data)
{
    const struct background *process = context;
    if (process->ending)
        return;
    run_take_output(process->run, stream, data);
    if (process->tap.output)
        process->tap.output(process->tap.context, stream, data);
}

static void on_changed(void *context)
{
    const struct background *process = context;
    process->order.changed(process->order.context);
}

static void keep_request(struct background *process, const struct request *given)
{
    const struct session_parts *parts = process->parts;
    bool is_text = given->kind == REQUEST_RUN;
    process->command =
        is_text ? mem_copy(given->code.data, given->code.len) : strlist_join(&given->args, " ");
    process->request = (struct request){
        .kind = given->kind,
        .id = process->id,
        .policy = given->policy,
        .tenant = parts->setup->tenant,
        .agent_id = process->agent_id =
            mem_strdup(given->agent_id ? given->agent_id : parts->agent_id),
        .caller = parts->caller,
        .timeout_ms = given->timeout_ms ? given->timeout_ms : UNLIMITED,
        .raw_output = given->raw_output,
        .tags = tags_copy(&given->tags),
        .language = is_text ? "bash" : NULL,
        .code = is_text ? bytes_of(process->command) : (struct bytes){0},
        .unlisted = true,
        .session = given->session,
        .cwd = process->cwd = mem_strdup(given->cwd),
    };
    strlist_add_all(&process->request.args, &given->args);
    strlist_add_all(&process->request.env, &given->env);
    if (has_terminal(process) && !strlist_get(&given->env, "TERM"))
        strlist_set(&process->request.env, "TERM", DEFAULT_TERM);
}

static int check(const struct background_order *order, struct err *err)
{
    struct bytes code = order->request->code;
    if (code.len > SCRIPT_MAX)
        return err_refuse(err, ERR_TOO_LARGE,
                          "the command is 128KiB or more; write it to a file, and start that");
    if (code.len && memchr(code.data, '\0', code.len))
        return err_refuse(err, ERR_INVALID, "the command holds a NUL");
    return paths_check_cwd(order->parts, order->request->cwd, err);
}

int background_start(const struct background_order *order, struct background **out, struct err *err)
{
    const struct session_parts *parts = order->parts;
    AUTO_FREE struct background *fresh = mem_alloc(sizeof *fresh);
    int rc = check(order, err);
    if (rc == 0)
        rc = session_call_begin(parts, GATE_SHARED, (struct session_reply){on_answered, fresh},
                                &fresh->starting, err);
    if (rc < 0)
        return rc;
    struct background *process = *out = mem_take(&fresh);
    process->order = *order;
    process->parts = parts;
    process->end.status = -1;
    if (order->request->tap)
        process->tap = *order->request->tap;
    codec_uuid(process->id);
    keep_request(process, order->request);
    process->streams =
        process_streams_new(parts->events, parts->setup->policy->limits.output_bytes,
                            (struct process_streams_hooks){on_output, on_changed, process});
    process->launch = (struct launch){.env = &process->request.env,
                                      .cwd = process->cwd,
                                      .launched = on_launched,
                                      .context = process};
    process->watch = (struct exit_watch){on_exit_notice, process};
    supervisor_watch(parts->supervisor, &process->watch);
    session_call_tag(process->starting, process->request.tags);
    session_call_record(process->starting, AUDIT_PROCESS_START, process->command, process->id,
                        (struct part_reply){on_noted, process});
    return 0;
}

void background_free(struct background *process)
{
    supervisor_unwatch(&process->watch);
    process_streams_free(process->streams);
    strlist_free(&process->argv);
    strlist_free(&process->request.args);
    strlist_free(&process->request.env);
    tags_free(&process->request.tags);
    json_decref(process->result);
    json_decref(process->end.extra);
    free(process->postscript);
    free(process->command);
    free(process->cwd);
    free(process->agent_id);
    free(process);
}

const char *background_id(const struct background *process)
{
    return process->id;
}

bool background_is_known(const struct background *process)
{
    return process->known;
}

bool background_is_settled(const struct background *process)
{
    return process->answered && !process->run;
}

bool background_is_running(const struct background *process)
{
    return process->pid != 0;
}

json_t *background_result(const struct background *process)
{
    return process->result;
}

json_t *background_describe(const struct background *process)
{
    return describe(process, !process->result);
}

struct process_streams *background_streams(const struct background *process)
{
    return process->streams;
}

void background_signal(struct background *process, int signal)
{
    if (!process->pid)
        return;
    process->killed |= signal == SIGKILL;
    supervisor_tell(process->parts->supervisor, "signal", process->pid, signal);
}

static void on_leader_killed(void *context, const struct frame *answer)
{
    (void)context, (void)answer;
}

void background_kill_leader(struct background *process)
{
    if (!process->pid)
        return;
    process->killed = true;
    supervisor_signal_each(process->parts->supervisor, &process->pid, 1, SIGKILL,
                           (struct supervisor_reply){on_leader_killed});
}
