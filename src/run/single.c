#include "run/single.h"

#include "io/loop.h"
#include "run/access.h"
#include "run/font_cache.h"
#include "run/guest_messages.h"

#include <errno.h>
#include <string.h>
#include <sys/wait.h>

/* Most runs are over by then, and so never wake the watchdog, nor us for each line they print. */
#define SETTLE_MS 2

struct single {
    struct run *run;
    const struct program *program;
    struct pool *pool; /* the run's */
    struct box *box;
    struct errand *pty; /* while its terminal is fetched */
    const struct staging *staged;
    struct event *settle;
    struct timespec began;
    bool paused;
    bool staging;
    bool launched;
    bool unheard; /* the box was past listening before it had been told anything */
    bool wants_fonts;
    bool has_input; /* its file has been handed over */
    bool has_errors;
    bool judged; /* the runner has given its verdict, so what comes now may be the code's */
    bool done;   /* it has said that the program has ended */
    bool over;
    struct run_end end;
};

static void take_box(struct single *single, bool may_be_warm);

static void finish(struct single *single)
{
    int lost_input = single->box ? box_streams_input_failure(box_streams(single->box)) : 0;
    if (lost_input < 0)
        err_set(&single->end.fault, lost_input, "pass on standard input: %s",
                strerror(-lost_input));
    single->over = true;
    errand_cancel(mem_take(&single->pty));
    if (single->program->request.access)
        access_close(single->program->request.access);
    loop_set_timer(single->settle, SETTLE_MS);
    if (single->box)
        box_attach(single->box, NULL, NULL);
    run_end(single->run, &single->end);
}

/* No code runs before the verdict, so a fork that died sooner can be replaced. */
static bool can_try_again(const struct single *single)
{
    const struct box_state *state = box_state(single->box);
    return state->warm && !single->judged && !single->has_errors && !state->overrun &&
           !run_is_stopped(single->run) && !single->program->request.pass_input &&
           !single->program->request.access;
}

static void find_fault(struct single *single)
{
    const struct box_state *state = box_state(single->box);
    struct run_end *end = &single->end;
    if (run_is_stopped(single->run) || end->fault.text[0])
        return;
    if (state->failed && !state->ready &&
        (state->why.kind == ERR_INVALID || state->why.kind == ERR_TOO_LARGE))
        end->obstacle = state->why;
    else if (state->failed)
        err_refuse(&end->fault, state->why.kind, "%s: %s",
                   state->ready ? "the sandbox was ended" : "can't build a sandbox",
                   state->why.text);
    else if (!state->overrun && end->exec_errno && single->program->language)
        err_set(&end->fault, -EIO, "can't start %s: %s", program_command(single->program),
                strerror(end->exec_errno));
    else if (single->unheard && !run_has_overrun(single->run))
        err_set(&end->fault, -EIO, "the sandbox ended before it could be given the request");
    else if (program_is_python(single->program) && !single->judged && end->status == 0)
        err_set(&end->fault, -EIO, "the interpreter ended before it had read the code");
}

static void on_ended(void *context, struct box *box)
{
    struct single *single = context;
    if (single->staging)
        return;
    if (can_try_again(single)) {
        event_del(single->settle);
        single->launched = single->unheard = single->has_input = false;
        box_free(mem_take(&single->box));
        take_box(single, false);
        return;
    }
    run_stop_clock(single->run, box_state(box)->ended_us);
    if (!single->done && single->launched)
        single->end.status = box_state(box)->status;
    find_fault(single);
    finish(single);
}

/* The code can send this itself, and gains nothing: it picks its own exit code anyway, and is
 * killed all the same. Only where it could still change the host must that come before the answer.
 */
static void take_done(struct single *single, const struct frame *frame)
{
    struct box *box = single->box;
    bool is_being_stopped = run_is_stopped(single->run);
    single->done = true;
    single->end.status = W_EXITCODE((int)(frame_get_number(frame, "exit_code", 1) & 0xff), 0);
    run_stop_clock(single->run, (uint64_t)frame_get_number(frame, "at_us", 0));
    if (box_state(box)->ended)
        return;
    if (is_being_stopped || (layout_writes_host(&single->program->setup->layout) &&
                             (box_has_guards(box) || !box_kill_if_alone(box)))) {
        box_stop(box);
        return;
    }
    box_drain(box);
    finish(single);
}

static void lack_terminal(struct single *single, int code)
{
    err_set(&single->end.fault, code, "can't give the run a terminal: %s", strerror(-code));
    box_stop(single->box);
}

static void lack_input(struct single *single, int code)
{
    err_set(&single->end.fault, code, "pass on standard input: %s", strerror(-code));
    box_stop(single->box);
}

static bool give_input(struct single *single)
{
    int rc = single->staged->input && !single->has_input
                 ? guest_send_input(single->box, single->staged)
                 : 0;
    single->has_input = true;
    if (rc < 0)
        lack_input(single, rc);
    return rc == 0;
}

static void take_early_frame(struct single *single, const struct frame *frame)
{
    if (bytes_equal(frame->type, "exec_failed")) {
        single->end.exec_errno = (int)frame_get_number(frame, "errno", EIO);
    } else if (bytes_equal(frame->type, "unheard")) {
        single->unheard = true;
    } else if (bytes_equal(frame->type, "no_terminal")) {
        lack_terminal(single, -(int)frame_get_number(frame, "errno", EIO));
    } else if (bytes_equal(frame->type, "wants_input") && single->launched) {
        give_input(single);
    } else if (bytes_equal(frame->type, "no_input")) {
        lack_input(single, -(int)frame_get_number(frame, "errno", EIO));
    } else if (bytes_equal(frame->type, "fonts") && single->wants_fonts) {
        font_cache_store(single->program->setup, frame);
        single->wants_fonts = false;
    } else if (bytes_equal(frame->type, "verdict")) {
        single->judged = true;
        run_take_verdict(single->run, frame);
    }
}

static void on_frame(void *context, const struct frame *frame)
{
    struct single *single = context;
    if (single->done)
        return;
    if (!single->judged)
        take_early_frame(single, frame);
    else if (bytes_equal(frame->type, "done"))
        take_done(single, frame);
    else
        run_take_frame(single->run, frame);
}

static void on_output(void *context, enum stream stream, struct bytes data)
{
    struct single *single = context;
    single->has_errors |= stream == STREAM_STDERR;
    run_take_output(single->run, stream, data);
}

static void on_settled(int fd, short what, void *context)
{
    (void)fd, (void)what;
    struct single *single = context;
    /* Its answer is taking a while, and what it left running must not go on unwatched. */
    if (single->over) {
        if (single->box)
            box_stop(single->box);
        return;
    }
    box_watch(single->box, single->began);
    box_read_output(single->box, !single->paused);
    pool_restock_later(single->pool);
}

static void launch(struct single *single, const struct staging *staging)
{
    struct box *box = single->box;
    const struct request *request = &single->program->request;
    single->began = staging->began;
    single->wants_fonts = staging->wants_fonts;
    if (request->kind != REQUEST_VALIDATE)
        box_open_network(box, &pool_setup(single->pool)->layout, request->inherited);
    /* Where only the watchdog holds its memory, a busy loop here must not leave the run unwatched.
     * Nor must a cold one end, and its init with it, before its disk has been looked at. */
    if (!box_plan(box)->settings.memory_cgroup || box_has_guards(box) ||
        (!box_state(box)->warm && walls_watch_disk(box_plan(box))))
        box_watch(box, single->began);
    if (box_state(box)->failed || (!box_state(box)->warm && !give_input(single)))
        return;
    single->launched = true;
    guest_send_run(box, staging);
    single->unheard = frame_stream_has_dropped(box_channel(box));
    if (!staging->input)
        box_streams_give_input(box_streams(box), request->input,
                               request->pass_input ? request->input_fd : -1);
    run_start_clock(single->run);
    loop_set_timer(single->settle, SETTLE_MS);
    if (run_is_streamed(single->run))
        box_read_output(box, !single->paused);
    if (request->access)
        access_open(request->access,
                    &(struct ports_owner){single->pool, box, request->agent_id,
                                          .request_id = run_id(single->run), request->tags});
}

/* If the box has ended meanwhile, that tells why. */
static void on_terminal(void *context, int code, int *ends)
{
    struct single *single = context;
    single->pty = NULL;
    if (run_is_stopped(single->run) || code == -EPIPE)
        return;
    if (code == 0)
        code = access_give_terminal(single->program->request.access, single->box, ends);
    if (code < 0)
        lack_terminal(single, code);
    else
        launch(single, single->staged);
}

static void prepare_launch(struct single *single, const struct staging *staging)
{
    single->staged = staging;
    if (access_has_terminal(single->program->request.access))
        single->pty = errand_open_pty(box_init_link(single->box), on_terminal, single);
    else
        launch(single, staging);
}

static void on_staged(void *context, const struct staging *staging)
{
    struct single *single = context;
    single->staging = false;
    if (!staging)
        finish(single);
    else if (box_state(single->box)->ended)
        on_ended(single, single->box);
    else if (!run_is_stopped(single->run))
        prepare_launch(single, staging);
}

static void on_ready(void *context, struct box *box)
{
    struct single *single = context;
    guest_rouse(box);
    single->staging = true;
    run_stage(single->run, &single->end, on_staged);
}

static void take_box(struct single *single, bool may_be_warm)
{
    static const struct box_hooks hooks = {on_ready, on_output, on_frame, .ended = on_ended};
    const struct program *program = single->program;
    struct err err;
    int rc = program->request.kind == REQUEST_VALIDATE
                 ? pool_take_trial(single->pool, may_be_warm, &single->box, &err)
                 : pool_take(single->pool, &program->request.policy->limits, may_be_warm,
                             program->code, &single->box, &err);
    run_use_box(single->run, single->box, false);
    if (rc < 0) {
        single->end.fault = err;
        finish(single);
        return;
    }
    box_attach(single->box, &hooks, single);
    if (box_state(single->box)->ready)
        on_ready(single, single->box);
}

static void start(void *context)
{
    struct single *single = context;
    const struct program *program = single->program;
    if (run_is_decided(single->run))
        finish(single);
    else
        take_box(single, program_is_python(program) &&
                             guest_suits_template(&program->request.env) &&
                             !access_has_terminal(program->request.access));
}

static void stop(void *context)
{
    const struct single *single = context;
    box_stop(single->box);
}

static void pause_output(void *context, bool paused)
{
    struct single *single = context;
    single->paused = paused;
    if (single->launched)
        box_read_output(single->box, !paused);
}

static void release(void *context)
{
    struct single *single = context;
    loop_drop(&single->settle);
    box_free(single->box);
    if (single->pool)
        pool_restock_soon(single->pool);
    free(single);
}

static void on_pool(void *context, struct pool *pool, const struct err *err)
{
    struct single *single = context;
    if ((single->pool = pool))
        run_admit(single->run, pool, NULL);
    else
        run_refuse(single->run, err);
}

int single_submit(struct event_base *events, struct pools *pools, struct runs *runs,
                  const struct request *request, const struct run_hooks *hooks, struct run **out,
                  struct err *err)
{
    static const struct run_driver driver = {start, stop, pause_output, .release = release};
    const struct language *language =
        request->kind == REQUEST_RUN ? language_find(request->language, NULL) : NULL;
    AUTO_FREE char *outside = NULL;
    int rc = language && language->kind != LANGUAGE_PYTHON
                 ? language_locate(language, &outside, err)
                 : 0;
    if (rc < 0)
        return rc;
    struct single *single = mem_alloc(sizeof *single);
    single->settle = loop_timer(events, on_settled, single);
    single->end.status = -1;
    single->run = *out = run_new(runs, request, hooks, &driver, single);
    single->program = run_program(single->run);
    struct policy *planned = request->policy->basis ? request->policy->basis : request->policy;
    struct pool_order order = {request->tenant, planned, request->inherited, outside};
    order.is_offline = request->kind == REQUEST_VALIDATE;
    pools_get(pools, &order, (struct pool_reply){on_pool, single});
    return 0;
}
