/* A run in a sandbox of its own, from taking it to killing it. */
#include "run/run.h"

#include "run/font_cache.h"
#include "run/guest_messages.h"

#include <string.h>
#include <sys/wait.h>

/* Most runs are over by then, and so never wake the watchdog, nor us for each line they print. */
#define SETTLE_MS 2
#define FRAMES_MAX (2 * ENGINE_CODE_MAX)

struct single {
    struct event *settle;
    bool paused;
    bool briefed;
    bool wants_fonts;
    bool judged; /* the runner has given its verdict, so what comes now may be the code's */
    bool done;
};

static void take_sandbox(struct run *run, bool may_be_warm);

static bool is_python(const struct run *run)
{
    return run->language && run->language->kind == LANGUAGE_PYTHON;
}

static void fail(struct run *run, const struct err *err)
{
    run->fault = *err;
    if (run->sandbox)
        sandbox_attach(run->sandbox, NULL, NULL);
    run_finish_soon(run);
}

static void add_run_frame(const struct run *run, const struct briefing *briefing, const char *path,
                          const char *folder, bool wants_fonts, struct buf *frames)
{
    size_t mark = frame_begin(frames, "run");
    frame_add(frames, "code", run->code);
    frame_add_text(frames, "path", path);
    frame_add_text(frames, "path0", folder);
    for (size_t i = 0; i < run->request.args.count; i++)
        frame_add_text(frames, "arg", run->request.args.items[i]);
    if (wants_fonts)
        frame_add_text(frames, "fonts", "wanted");
    briefing_add_variables(briefing, frames);
    briefing_add_validator(run->request.policy, run->request.kind == REQUEST_VALIDATE, frames);
    frame_end(frames, mark);
}

static int write_frames(struct run *run, struct buf *frames, struct err *err)
{
    const struct request *request = &run->request;
    AUTO_FREE char *path = NULL;
    AUTO_FREE char *folder = NULL;
    int rc = request->kind == REQUEST_RUN ? run_place_script(run, &path, &folder, err) : 0;
    if (rc < 0)
        return rc;
    bool wants_fonts = request->kind == REQUEST_RUN &&
                       font_cache_install(run->sandbox, run->code) &&
                       font_cache_suits(request, run_timeout_ms(run));
    ((struct single *)run->driver_state)->wants_fonts = wants_fonts;
    AUTO_BRIEFING briefing = briefing_new(run->sandbox, &request->env, request->inherited);
    if (is_python(run)) {
        briefing_add_runner(&briefing, run->sandbox, frames);
        add_run_frame(run, &briefing, path ? path : "main.py", folder ? folder : "", wants_fonts,
                      frames);
    } else {
        AUTO_STRLIST argv = {0};
        for (size_t i = 0; run->language && run->language->command[i]; i++)
            strlist_add(&argv, run->language->command[i]);
        if (path)
            strlist_add(&argv, path);
        strlist_add_all(&argv, &request->args);
        briefing_add_program(&briefing, run->sandbox, &argv, frames);
    }
    return frames->overflowed ? err_set(err, -E2BIG, "the request is too large to pass on") : 0;
}

static int write_files(struct run *run, struct err *err)
{
    const struct sandbox *sandbox = run->sandbox;
    workspace_free(&run->workspace);
    run->workspace = workspace_begin(sandbox->fds[READY_WORKSPACE], &sandbox->plan.settings,
                                     !sandbox->pool->layout.work_dir);
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < run->request.file_count; i++)
        rc = workspace_write(&run->workspace, run->request.files[i].path,
                             run->request.files[i].content, err);
    return rc;
}

static void on_ready(struct sandbox *sandbox, void *context)
{
    struct run *run = context;
    struct single *single = run->driver_state;
    AUTO_BUF frames = buf_with_max(FRAMES_MAX);
    struct err err;
    briefing_rouse(sandbox);
    int rc = write_files(run, &err);
    if (rc == 0)
        rc = write_frames(run, &frames, &err);
    if (rc < 0) {
        run_blame_write(run, rc, &err);
        sandbox_attach(sandbox, NULL, NULL);
        run_finish_soon(run);
        return;
    }
    if (sandbox_open_network(sandbox, &err) < 0) {
        fail(run, &err);
        return;
    }
    single->briefed = true;
    /* Where only the watchdog holds its memory, a busy loop here must not leave the run unwatched.
     */
    if (!sandbox->plan.settings.memory_cgroup)
        sandbox_watch(sandbox, run->workspace.began);
    if (sandbox->failure)
        return;
    sandbox_send(sandbox, buf_bytes(&frames));
    sandbox_give_input(sandbox, run->request.input, run->request.pass_input);
    run_start_deadline(run);
    engine_set_timer(single->settle, SETTLE_MS);
    if (run->hooks.output)
        sandbox_read_output(sandbox, !single->paused);
}

static void on_settled(int fd, short what, void *context)
{
    (void)fd, (void)what;
    struct run *run = context;
    struct single *single = run->driver_state;
    sandbox_watch(run->sandbox, run->workspace.began);
    sandbox_read_output(run->sandbox, !single->paused);
    pool_restock_soon(run->engine);
}

static void on_output(struct sandbox *sandbox, void *context, enum stream stream, struct bytes data)
{
    (void)sandbox;
    run_take_output(context, stream, data);
}

/* The code can send this itself, and gains nothing: it picks its own exit code anyway, and is
 * killed all the same. Only where it could still change the host must that come before the answer.
 */
static void take_done(struct run *run, const struct frame *frame)
{
    struct single *single = run->driver_state;
    struct sandbox *sandbox = run->sandbox;
    single->done = true;
    run->status = W_EXITCODE((int)(frame_get_number(frame, "exit_code", 1) & 0xff), 0);
    if (sandbox->ended)
        return;
    if (run->stopped || (sandbox->pool->layout.writable.count && !sandbox_kill_if_alone(sandbox))) {
        event_del(run->deadline);
        sandbox_stop(sandbox);
        return;
    }
    sandbox_drain(sandbox);
    run_finish(run);
}

static void on_frame(struct sandbox *sandbox, void *context, const struct frame *frame)
{
    (void)sandbox;
    struct run *run = context;
    struct single *single = run->driver_state;
    if (single->done)
        return;
    if (!single->judged && bytes_equal(frame->type, "exec_failed")) {
        run->exec_errno = (int)frame_get_number(frame, "errno", EIO);
    } else if (!single->judged && bytes_equal(frame->type, "fonts")) {
        if (single->wants_fonts)
            font_cache_store(run->pool, frame);
        single->wants_fonts = false;
    } else if (!single->judged) {
        single->judged = bytes_equal(frame->type, "verdict");
        if (single->judged)
            run_take_verdict(run, frame);
    } else if (bytes_equal(frame->type, "done")) {
        take_done(run, frame);
    } else {
        run_take_frame(run, frame);
    }
}

static void on_ended(struct sandbox *sandbox, void *context)
{
    struct run *run = context;
    struct single *single = run->driver_state;
    bool unexplained = !run->stopped && !run->limit && !sandbox->overrun;
    /* No code runs before the verdict, so a fork that died sooner can be replaced. */
    if (unexplained && sandbox->warm && !single->judged && !run->request.pass_input &&
        !run->captures[STREAM_STDERR].total) {
        event_del(single->settle);
        event_del(run->deadline);
        single->briefed = false;
        run->workspace.fd = -1;
        sandbox_free(mem_take(&run->sandbox));
        take_sandbox(run, false);
        return;
    }
    if (sandbox->failure && !run->stopped)
        err_set(&run->fault, 0, "can't build a sandbox: %s", sandbox->why.text);
    else if (unexplained && run->exec_errno && run->language)
        err_set(&run->fault, 0, "can't start %s: %s", run->language->command[0],
                strerror(run->exec_errno));
    if (!single->done && single->briefed)
        run->status = sandbox->status;
    run_finish(run);
}

static void take_sandbox(struct run *run, bool may_be_warm)
{
    static const struct sandbox_hooks hooks = {on_ready, on_output, on_frame, .ended = on_ended};
    struct err err;
    struct bytes imports = run->request.kind == REQUEST_RUN ? run->code : bytes_of("");
    if (pool_take(run->pool, may_be_warm, imports, &run->sandbox, &err) < 0) {
        fail(run, &err);
        return;
    }
    sandbox_attach(run->sandbox, &hooks, run);
    if (run->sandbox->ready)
        on_ready(run->sandbox, run);
}

static void stop(struct run *run)
{
    if (run->sandbox)
        sandbox_stop(run->sandbox);
}

static void pause_output(struct run *run, bool paused)
{
    struct single *single = run->driver_state;
    single->paused = paused;
    if (single->briefed)
        sandbox_read_output(run->sandbox, !paused);
}

static void release(struct run *run)
{
    struct single *single = run->driver_state;
    engine_drop_event(&single->settle);
    free(single);
    sandbox_free(run->sandbox);
    pool_restock_soon(run->engine);
}

void single_start(struct run *run)
{
    static const struct run_driver driver = {stop, pause_output, release};
    struct single *single = mem_alloc(sizeof *single);
    single->settle = engine_event(run->engine, -1, 0, on_settled, run);
    run->driver = &driver;
    run->driver_state = single;
    take_sandbox(run, is_python(run) && briefing_suits_template(&run->request.env));
}
