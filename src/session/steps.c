/* A request as a step of a session. */
#include "session/state.h"

#include "base/fd.h"
#include "base/path.h"
#include "io/writer.h"
#include "run/font_cache.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>

/* One interrupt may only end the command that the step is waiting for. */
#define INTERRUPTS 4
#define INTERRUPT_MS 375
#define KILL_MS 5000
#define STEP_MARK "step"
#define EXIT_NOT_FOUND 127
#define EXIT_NOT_EXECUTABLE 126

#define LOST_TEXT "the interpreter ended, so the session's variables are lost; its files remain"
#define UNDONE_TEXT "the step was undone"
#define ENDED_TEXT "the session has ended, and its variables and files are lost"

static bool has_python_code(const struct run *run)
{
    return run->language && run->language->kind == LANGUAGE_PYTHON;
}

bool step_uses_worker(const struct run *run)
{
    return has_python_code(run) && !run->request.filename;
}

static bool may_run(const struct task *task)
{
    return !task->code && !run_is_decided(task->run) && task->run->request.kind != REQUEST_VALIDATE;
}

/* The worker has run earlier steps, and can't be asked. */
static bool review(struct session *session, bool first)
{
    struct run *run = session->task.run;
    bool only = run->request.kind == REQUEST_VALIDATE;
    if (first && (!has_python_code(run) || run_is_decided(run) ||
                  (session->policy->validator.mode == VALIDATOR_OFF && !only)))
        return true;
    if (first) {
        struct buf *frame = link_begin(session->supervisor, "review");
        frame_add(frame, "code", run->code);
        if (only)
            frame_add_text(frame, "validator", "only");
        link_send(session->supervisor);
    }
    if (!supervisor_await(session, first))
        return false;
    struct frame verdict = supervisor_answer(session);
    run_take_verdict(run, &verdict);
    return true;
}

static bool find_worker(struct session *session, bool first)
{
    const struct task *task = &session->task;
    return (first && !(may_run(task) && step_uses_worker(task->run))) ||
           worker_ensure(session, first);
}

static bool fork_if_atomic(struct session *session, bool first)
{
    const struct task *task = &session->task;
    bool wanted = may_run(task) && task->run->request.atomic && step_uses_worker(task->run);
    return (first && !wanted) || undo_fork(session, first);
}

static bool save_if_atomic(struct session *session, bool first)
{
    struct task *task = &session->task;
    if (first && !may_run(task))
        return true;
    if (!task->run->request.atomic) {
        if (session->keeps_step_files)
            supervisor_drop(session, STEP_MARK);
        session->keeps_step_files = false;
        return true;
    }
    session->keeps_step_files = true;
    memcpy(task->fresh.name, STEP_MARK, sizeof STEP_MARK);
    return undo_save_files(session, first);
}

static int write_files(struct session *session, struct err *err)
{
    struct run *run = session->task.run;
    const struct request *request = &run->request;
    const struct sandbox *sandbox = session->sandbox;
    run->workspace = workspace_begin(sandbox->fds[READY_WORKSPACE], &sandbox->plan.settings, false);
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < request->file_count; i++)
        rc = workspace_write(&run->workspace, request->files[i].path, request->files[i].content,
                             err);
    if (rc == 0 && request->filename && run->language)
        rc = run_place_script(run, &session->task.script, &session->task.script_folder, err);
    return rc;
}

static int attach_input(struct session *session, struct link *link)
{
    struct task *task = &session->task;
    int ends[2], rc = taps_make_pipe(session, ends, 1);
    if (rc < 0)
        return rc;
    task->input = writer_new(session->engine, ends[1], true);
    writer_add(task->input, task->run->request.input);
    writer_finish(task->input);
    link_attach(link, ends[0]);
    return 0;
}

static void add_request(const struct session *session, struct buf *frame)
{
    const struct run *run = session->task.run;
    const struct request *request = &run->request;
    if (session->task.script) {
        frame_add_text(frame, "path", session->task.script);
        frame_add_text(frame, "path0", session->task.script_folder);
    }
    if (run->language) {
        AUTO_FREE char *name =
            mem_printf("step-%lu.%s", (unsigned long)session->steps, run->language->extension);
        frame_add_text(frame, "name", name);
        frame_add(frame, "code", run->code);
    }
    for (size_t i = 0; i < request->args.count; i++)
        frame_add_text(frame, "arg", request->args.items[i]);
    for (size_t i = 0; i < request->env.count; i++)
        frame_add_text(frame, "env", request->env.items[i]);
    if (request->cwd && request->cwd[0]) {
        AUTO_FREE char *cwd = path_absolute(session->sandbox->workspace, request->cwd);
        frame_add_text(frame, "cwd", cwd);
    }
}

static void pass_on_backlog(struct session *session)
{
    for (int stream = STREAM_STDOUT; stream <= STREAM_STDERR; stream++) {
        struct capture *backlog = &session->backlog[stream];
        if (!backlog->total)
            continue;
        AUTO_BUF room = {0};
        run_take_output(session->task.run, stream, capture_bytes(backlog, &room));
        capture_free(backlog);
        *backlog = capture_new(MIB);
    }
}

static int start_python(struct session *session)
{
    struct link *link = session->worker->link;
    bool has_input = session->task.run->request.input.len > 0;
    int rc = has_input ? attach_input(session, link) : 0;
    if (rc < 0)
        return rc;
    pass_on_backlog(session);
    struct buf *frame = link_begin(link, "step");
    if (has_input)
        frame_add_number(frame, "input", 1);
    add_request(session, frame);
    link_send(link);
    sandbox_read_output(session->sandbox, !session->task.paused);
    return 0;
}

static int start_program(struct session *session)
{
    const struct language *language = session->task.run->language;
    struct link *link = session->supervisor;
    AUTO_FD out = taps_add(session, STREAM_STDOUT);
    AUTO_FD errors = taps_add(session, STREAM_STDERR);
    int rc = out < 0 ? out : errors < 0 ? errors : attach_input(session, link);
    if (rc < 0)
        return rc;
    link_attach(link, fd_take(&out));
    link_attach(link, fd_take(&errors));
    bool python = has_python_code(session->task.run);
    if (python)
        session->task.runner = peer_order(session, link);
    struct buf *frame = link_begin(link, python ? "script" : "spawn");
    size_t words = 0;
    while (language && !python && language->command[words])
        frame_add_text(frame, "arg", language->command[words++]);
    frame_add_number(frame, "script_at", (int64_t)words);
    add_request(session, frame);
    link_send(link);
    session->task.answered = false;
    return 0;
}

static void start(struct session *session)
{
    struct task *task = &session->task;
    struct run *run = task->run;
    task->ran = true;
    font_cache_install(session->sandbox, run->code);
    int rc = write_files(session, &task->err);
    if (rc < 0) {
        run_blame_write(run, rc, &task->err);
        return;
    }
    rc = step_uses_worker(run) ? start_python(session) : start_program(session);
    if (rc < 0) {
        task->code = err_set(&task->err, -EIO, "can't make a step's pipes: %s", strerror(-rc));
        return;
    }
    task->running = true;
    run_start_deadline(run);
}

void step_take_frame(const struct peer *peer, const struct frame *frame)
{
    struct session *session = peer->session;
    struct task *task = &session->task;
    if (!task->running || peer != (step_uses_worker(task->run) ? session->worker : task->runner))
        return;
    if (!bytes_equal(frame->type, "done")) {
        run_take_frame(task->run, frame);
        return;
    }
    task->running = false;
    task->run->status = W_EXITCODE((int)(frame_get_number(frame, "exit_code", 1) & 0xff), 0);
    if (session->sandbox->fds[READY_COUNTERS + COUNTER_CPU] < 0)
        task->run->unseen_cpu_us = (uint64_t)frame_get_number(frame, "cpu_us", 0) & INT64_MAX >> 8;
    if (peer == session->worker &&
        (task->group = (pid_t)(frame_get_number(frame, "group", 0) & INT32_MAX)))
        supervisor_tell(session, "group", task->group, 0);
    session_wake(session);
}

/* Interrupts while there is state to keep, then kills the step, and at last the sandbox. */
static void escalate(struct session *session)
{
    struct task *task = &session->task;
    bool python = step_uses_worker(task->run);
    bool gentle = python && !task->run->request.atomic && !session->worker->unreachable;
    pid_t pid = python ? session->worker->pid : task->program;
    if (task->signals > task->alarms)
        return;
    if (task->killed) {
        sandbox_stop(session->sandbox);
        return;
    }
    task->killed = !gentle || task->signals == INTERRUPTS;
    task->signals++;
    /* The supervisor knows the newest program, even if we have not heard its pid yet. */
    supervisor_tell(session, "signal", pid, task->killed ? SIGKILL : SIGINT);
    engine_set_timer(session->alarm, task->killed ? KILL_MS : INTERRUPT_MS);
    sandbox_read_output(session->sandbox, true);
}

static void notice_end(struct session *session)
{
    struct task *task = &session->task;
    struct run *run = task->run;
    if (step_uses_worker(run) && session->worker->status >= 0) {
        run->status = session->worker->status;
        task->running = false;
    } else if (!step_uses_worker(run) && task->answered) {
        struct frame refusal = supervisor_answer(session);
        run->exec_errno = (int)frame_get_number(&refusal, "errno", EIO);
        run->status =
            W_EXITCODE(run->exec_errno == ENOENT ? EXIT_NOT_FOUND : EXIT_NOT_EXECUTABLE, 0);
        task->running = false;
    }
}

static bool has_failed(const struct session *session)
{
    const struct run *run = session->task.run;
    return run->status || run->stopped || session->task.code || session->sandbox->overrun ||
           (step_uses_worker(run) && session->worker->unreachable) ||
           sandbox_usage(session->sandbox).oom_kills > run->before.oom_kills;
}

static bool execute(struct session *session, bool first)
{
    struct task *task = &session->task;
    struct run *run = task->run;
    if (first && !may_run(task))
        return true;
    if (first)
        start(session);
    if (task->running)
        notice_end(session);
    if (task->running && (run->stopped || (step_uses_worker(run) && session->worker->garbled)))
        escalate(session);
    if (task->running)
        return false;
    event_del(run->deadline);
    task->late = !run->stopped;
    if (task->script && !run->request.save && !session->pool->layout.work_dir)
        workspace_remove_written(&run->workspace, run->request.filename, run->code);
    if (run->request.atomic && has_failed(session)) {
        task->target = &task->fresh;
        if (task->group)
            supervisor_tell(session, "kill_group", task->group, 0);
    }
    return true;
}

static void explain_refusal(struct session *session)
{
    struct task *task = &session->task;
    struct run *run = task->run;
    if (task->code == -EAGAIN || task->code == -ENOSPC) {
        run_warn(run, "%s", task->err.text);
        if (!task->target)
            run->limit = task->code == -EAGAIN ? "processes" : "disk";
    } else if (task->code) {
        run->fault = task->err;
    }
}

static void finish_run(struct session *session, bool lost, const char *postscript)
{
    struct task *task = &session->task;
    struct run *run = task->run;
    if (task->ran && step_uses_worker(run))
        sandbox_drain(session->sandbox);
    else if (task->ran)
        taps_detach(session);
    for (size_t i = 0; i < task->warnings.count; i++)
        run_warn(run, "%s", task->warnings.items[i]);
    if (lost && run->status == 0 && !run->stopped)
        run_warn(run, "%s", postscript);
    if (task->rolled_back && !session->pool->layout.work_dir)
        run->workspace.fd = -1;
    run->postscript = run->rejected ? NULL : postscript;
    json_object_set_new(run->extra, "state_lost", json_boolean(lost));
    json_object_set_new(run->extra, "rolled_back", json_boolean(task->rolled_back));
    /* Whoever is told of the result may ask for the next step at once. */
    session_clear_task(session);
    sandbox_read_output(session->sandbox, true);
    run_finish(run);
}

static bool finish(struct session *session, bool first)
{
    (void)first;
    struct task *task = &session->task;
    bool lost = session->state_lost && task->ran;
    session->state_lost &= !lost;
    explain_refusal(session);
    /* Building the next spare sooner would have held up the first result. */
    if (session->steps == 1)
        pool_restock_soon(session->engine);
    finish_run(session, lost, lost ? LOST_TEXT : task->rolled_back ? UNDONE_TEXT : NULL);
    return true;
}

void step_abandon(struct session *session)
{
    struct task *task = &session->task;
    task->rolled_back = false;
    if (task->run->status <= 0)
        task->run->status = session->sandbox->status > 0 ? session->sandbox->status : SIGKILL;
    finish_run(session, true, ENDED_TEXT);
}

static struct session *session_of(const struct run *run)
{
    return run->request.session;
}

static void stop(struct run *run)
{
    /* Too late: it has ended by itself, and is being answered. */
    if (session_of(run)->task.late)
        run->stopped = STOP_NONE;
    session_wake(session_of(run));
}

static void pause_output(struct run *run, bool paused)
{
    struct session *session = session_of(run);
    session->task.paused = paused;
    if (!step_uses_worker(run))
        taps_pause(session, paused);
    else if (session->task.ran)
        sandbox_read_output(session->sandbox, !paused);
}

/* Only an engine that is closing finishes a run without us. */
static void release(struct run *run)
{
    struct session *session = session_of(run);
    if (session->task.run == run)
        session_clear_task(session);
}

static int check_cwd(const struct session *session, const char *cwd, struct err *err)
{
    if (!cwd || !cwd[0] || cwd[0] == '/')
        return 0;
    AUTO_FD folder =
        fd_open_beneath(session->sandbox->fds[READY_WORKSPACE], cwd, O_PATH | O_DIRECTORY, 0);
    /* Where a link or ".." leads is for the sandbox to find out. */
    if (folder == -ENOENT || folder == -ENOTDIR)
        return err_set(err, -ENOTDIR, "cwd: the workspace has no folder \"%.200s\"", cwd);
    return 0;
}

int session_submit(struct engine *engine, const struct request *request,
                   const struct run_hooks *hooks, struct run **out, struct err *err)
{
    static const struct run_driver driver = {stop, pause_output, release};
    static stage_function *const stages[] = {
        review,          worker_end_if_lost,
        find_worker,     fork_if_atomic,
        save_if_atomic,  execute,
        undo_end_worker, undo_restore_files,
        undo_resume,     worker_end_if_lost,
        finish,          NULL,
    };
    struct session *session = request->session;
    struct request step = *request;
    step.policy = session->policy;
    step.agent_id = request->agent_id ? request->agent_id : session->agent_id;
    step.caller = request->caller ? request->caller : session->caller;
    int rc = session_check_idle(session, err);
    if (rc == 0 && !path_watch_holds(&session->pool->layout.guard_watch)) {
        sandbox_stop(session->sandbox);
        return err_set(err, -EINVAL,
                       "the session has been ended: the host replaced a file that it must "
                       "not write, such as .git/config, which is no longer guarded from it");
    }
    if (rc < 0 || (rc = check_cwd(session, request->cwd, err)) < 0 ||
        (rc = run_admit(engine, &step, hooks, session->pool, out, err)) < 0)
        return rc;

    struct run *run = session->task.run = *out;
    struct sandbox *sandbox = session->sandbox;
    run->driver = &driver;
    run->sandbox = sandbox;
    run->before = sandbox_usage(sandbox);
    run->extra = json_pack("{so sb sb}", "session_id", codec_json_string(session->id), "state_lost",
                           true, "rolled_back", false);
    sandbox->overrun = OVERRUN_NONE;
    sandbox->crowded = false;
    json_array_clear(sandbox->denials);
    session->steps++;
    session_begin(session, stages);
    return 0;
}
