/* A command is reviewed, staged, given a bash and pipes, executed, perhaps interrupted, and
 * answered. The functions stand in the reverse of that order. */
#include "session/shell.h"

#include "base/clock.h"
#include "io/loop.h"
#include "session/command_pipes.h"
#include "session/execution.h"
#include "session/interruption.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>

/* For bash to read a command that has been stopped, since no signal may reach it before. */
#define BEGIN_MS 3000
#define SAVE_MS 5000
#define ENDED_TEXT                                                                                 \
    "the shell ended, so the next command gets a new one, without its folder, variables and "      \
    "functions"
#define NEW_TEXT                                                                                   \
    "this is a new shell: the last one ended, and its folder, variables and functions are lost"

enum command_phase { PREPARING, AWAITING_BASH, EXECUTING, INTERRUPTING, CONCLUDING };

struct command {
    const struct session_parts *parts;
    struct shell *shell;
    struct run *run;
    enum command_phase phase;
    uint64_t sent_us; /* 0 until bash has it */
    bool is_new;      /* it found a bash in the place of an earlier one */
    bool has_ended;   /* its bash has */
    char *postscript;
    struct run_end end;
};

struct shell {
    const struct session_parts *parts;
    struct command_pipes *pipes;
    struct event *news;
    struct event *alarm;
    struct bash *bash;
    struct offspring *offspring; /* of that, from its first command on */
    bool has_lost_state;
    struct command *command;

    char *state_path; /* in the box */
    bool inherits;
    struct part_reply saved;
    struct event *patience; /* for that */
    enum shell_saving saving;
};

static void drop_bash(struct shell *shell)
{
    shell->has_lost_state |= shell->offspring != NULL;
    offspring_free(mem_take(&shell->offspring));
    bash_free(mem_take(&shell->bash));
}

static void finish(void *context)
{
    struct command *command = context;
    const struct session_parts *parts = command->shell->parts;
    struct run_end *end = &command->end;
    bool gone = supervisor_is_gone(parts->supervisor);
    if (!worker_has_loss(parts->worker))
        execution_pass_news(parts, command->run);
    if (command->is_new)
        run_warn(command->run, NEW_TEXT);
    if (gone)
        end->postscript = command->postscript = execution_take_box_end(parts, end);
    else if (command->has_ended || command->is_new)
        end->postscript = command->has_ended ? ENDED_TEXT : NEW_TEXT;
    if ((gone || command->has_ended) && end->status == 0 && !run_is_stopped(command->run))
        run_warn(command->run, end->postscript);
    end->extra = json_pack("{so sb sb}", "session_id", codec_json_string(parts->id), "state_lost",
                           end->postscript != NULL, "rolled_back", false);
    run_end(command->run, end);
}

static void take_ending(struct command *command)
{
    struct shell *shell = command->shell;
    const struct bash_state *state = bash_state(shell->bash);
    run_stop_clock(command->run, 0);
    command->end.peak_bytes = meter_read_peak(box_meter(shell->parts->box));
    command->end.status = state->finished ? W_EXITCODE(state->exit_code, 0)
                          : state->pid    ? SIGKILL
                                          : state->status;
    if (!(command->has_ended = !state->finished))
        return;
    bash_pass_last_words(shell->bash, command->run);
    drop_bash(shell);
}

static void conclude(void *context)
{
    struct command *command = context;
    struct shell *shell = command->shell;
    command->phase = CONCLUDING;
    event_del(shell->alarm);
    command_pipes_close(shell->pipes);
    if (command->sent_us)
        take_ending(command);
    shared_box_confirm_guards(shell->parts->shared, finish, command);
}

static void on_alarm(int fd, short what, void *context)
{
    (void)fd, (void)what;
    const struct shell *shell = context;
    conclude(shell->command);
}

static void look_at_execution(struct command *command)
{
    struct shell *shell = command->shell;
    const struct bash_state *state = bash_state(shell->bash);
    bool stopped = run_is_stopped(command->run);
    if (state->finished || !state->pid) {
        /* Nothing cut it short, however late we have come to look. */
        run_stop_clock(command->run, command->sent_us);
        conclude(command);
    } else if (stopped && state->begun) {
        command->phase = INTERRUPTING;
        event_del(shell->alarm);
        command_pipes_pause(shell->pipes, false); /* or its traps could not print */
        interruption_start(shell->parts, shell->bash, shell->offspring, conclude, command);
    } else if (stopped && !evtimer_pending(shell->alarm, NULL)) {
        loop_set_timer(shell->alarm, BEGIN_MS);
    }
}

static void send_command(struct command *command)
{
    struct shell *shell = command->shell;
    struct meter *meter = box_meter(shell->parts->box);
    pid_t pid = bash_state(shell->bash)->pid;
    char *const *paths = command_pipes_open(shell->pipes, command->run);
    if (!paths) {
        err_sys(&command->end.fault, "can't make a command's pipes");
        conclude(command);
        return;
    }
    if (!shell->offspring)
        shell->offspring = offspring_new(meter, pid);
    offspring_begin(shell->offspring);
    if (!gate_is_busy(shell->parts->gate)) /* a step is measuring its own */
        meter_begin_peak(meter, pid);
    command->phase = EXECUTING;
    command->sent_us = clock_us();
    command->is_new = shell->has_lost_state;
    shell->has_lost_state = false;
    bash_send(shell->bash, run_program(command->run)->code, paths);
    run_start_clock(command->run);
}

static void look_at_bash(struct command *command)
{
    const struct bash_state *state = bash_state(command->shell->bash);
    if (state->launching || command->shell->saved.done)
        return;
    if (state->pid && !run_is_stopped(command->run)) {
        send_command(command);
        return;
    }
    command->end.status = state->status;
    if (state->exec_errno)
        launcher_note_failure(&command->end, state->exec_errno);
    conclude(command);
}

static void finish_saving(struct shell *shell)
{
    const struct bash_state *state = shell->bash ? bash_state(shell->bash) : NULL;
    shell->saving = !state || !state->finished ? SHELL_NOT_SAVED
                    : state->exit_code         ? SHELL_SAVED_BUT_JOBS
                                               : SHELL_SAVED;
    event_del(shell->patience);
    loop_wake(shell->news);
    part_answer(&shell->saved, NULL);
}

static void on_patience(int fd, short what, void *shell)
{
    (void)fd, (void)what;
    finish_saving(shell);
}

static void on_news(int fd, short what, void *context)
{
    (void)fd, (void)what;
    struct shell *shell = context;
    if (shell->saved.done && (!shell_is_running(shell) || bash_state(shell->bash)->finished))
        finish_saving(shell);
    if (shell->command && shell->command->phase == AWAITING_BASH)
        look_at_bash(shell->command);
    else if (shell->command && shell->command->phase == EXECUTING)
        look_at_execution(shell->command);
}

static void wake(void *context)
{
    const struct shell *shell = context;
    loop_wake(shell->news);
}

static void find_bash(void *context, const struct staging *staging)
{
    struct command *command = context;
    struct shell *shell = command->shell;
    if (!staging) {
        conclude(command);
        return;
    }
    execution_charge_staged(shell->parts, &run_program(command->run)->request);
    if (shell->bash && !bash_state(shell->bash)->pid)
        drop_bash(shell);
    if (!shell->bash && !(shell->bash = bash_start(shell->parts, wake, shell))) {
        err_sys(&command->end.fault, "can't make a shell's pipes");
        conclude(command);
        return;
    }
    if (shell->inherits)
        bash_carry_state(shell->bash, BASH_LOAD, shell->state_path);
    shell->inherits = false;
    command->phase = AWAITING_BASH;
    look_at_bash(command);
}

static void stage(void *context)
{
    struct command *command = context;
    if (run_is_decided(command->run) || supervisor_is_gone(command->shell->parts->supervisor))
        conclude(command);
    else
        run_stage(command->run, &command->end, find_bash);
}

static void start(void *context)
{
    struct command *command = context;
    const struct session_parts *parts = command->shell->parts;
    run_use_box(command->run, parts->box, true);
    shared_box_confirm_guards(parts->shared, stage, command);
}

static void stop(void *context)
{
    const struct command *command = context;
    wake(command->shell);
}

static void pause_output(void *context, bool paused)
{
    const struct command *command = context;
    if (command->phase < INTERRUPTING)
        command_pipes_pause(command->shell->pipes, paused);
}

/* Whoever is told of the result may send the next command at once, or close the shell. */
static void answering(void *context)
{
    const struct command *command = context;
    command->shell->command = NULL;
    shared_box_release_notes(command->parts->shared);
}

static void release(void *context)
{
    struct command *command = context;
    gate_leave(command->parts->gate, GATE_SHARED);
    json_decref(command->end.extra);
    free(command->postscript);
    free(command);
}

int shell_submit(struct shell *shell, const struct request *request, const struct run_hooks *hooks,
                 struct run **out, struct err *err)
{
    static const struct run_driver driver = {start, stop, pause_output, answering, release};
    const struct session_parts *parts = shell->parts;
    if (request->code.len && memchr(request->code.data, '\0', request->code.len))
        return err_refuse(err, ERR_INVALID, "the command holds a NUL");
    int rc = gate_enter(parts->gate, GATE_SHARED, err);
    if (rc < 0)
        return rc;
    struct command *command = shell->command = mem_alloc(sizeof *command);
    *command = (struct command){parts, shell, .end.status = -1};
    command->run = *out = run_new(parts->runs, request, hooks, &driver, command);
    shared_box_claim_notes(parts->shared);
    run_admit(command->run, pool_hold(parts->pool), parts->id);
    return 0;
}

struct shell *shell_new(const struct session_parts *parts, const char *name, bool inherits)
{
    char hash[CODEC_SHA256_SIZE];
    codec_sha256(hash, bytes_of(name));
    struct shell *shell = mem_alloc(sizeof *shell);
    *shell = (struct shell){parts, command_pipes_new(parts->events, parts->box),
                            loop_timer(parts->events, on_news, shell),
                            loop_timer(parts->events, on_alarm, shell)};
    shell->state_path =
        mem_printf("%s/.fumehood-shell-%.16s", box_folders(parts->box)->shared_memory, hash);
    shell->inherits = inherits;
    shell->patience = loop_timer(parts->events, on_patience, shell);
    return shell;
}

void shell_free(struct shell *shell)
{
    drop_bash(shell);
    command_pipes_free(shell->pipes);
    loop_drop(&shell->news);
    loop_drop(&shell->alarm);
    loop_drop(&shell->patience);
    free(shell->state_path);
    free(shell);
}

bool shell_is_busy(const struct shell *shell)
{
    return shell->command != NULL;
}

bool shell_is_running(const struct shell *shell)
{
    return shell->bash && bash_state(shell->bash)->pid;
}

void shell_save(struct shell *shell, struct part_reply reply)
{
    shell->saving = shell->inherits  ? SHELL_SAVED
                    : shell->command ? SHELL_NOT_SAVED
                                     : SHELL_HAS_NO_STATE;
    if (shell->command || !shell_is_running(shell)) {
        part_answer(&reply, NULL);
        return;
    }
    shell->saved = reply;
    loop_set_timer(shell->patience, SAVE_MS);
    bash_carry_state(shell->bash, BASH_SAVE, shell->state_path);
}

enum shell_saving shell_saving(const struct shell *shell)
{
    return shell->saving;
}
