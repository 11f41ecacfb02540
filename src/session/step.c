/* A step is reviewed, gets an interpreter if it needs one and a mark if it is atomic, is staged and
 * executed, is undone if it was atomic and failed, and is answered. The functions stand in the
 * reverse of that order. */
#include "session/step.h"

#include "session/cell.h"
#include "session/paths.h"
#include "session/process.h"

#define LOST_TEXT "the interpreter ended, so the session's variables are lost; its files remain"

struct step {
    const struct session_parts *parts;
    struct run *run;
    const struct program *program;
    const struct execution_kind *kind;
    struct execution_order order;
    void *execution;
    pid_t group; /* of its processes, or 0 */

    bool ran;         /* files were written for it, and perhaps its code handed over */
    bool lost_before; /* the interpreter that it found was a new one */
    bool rolled_back;
    char *postscript;
    struct run_end end;
};

static struct part_reply then(struct step *step, void (*next)(void *, const struct setback *))
{
    return (struct part_reply){next, step};
}

/* Whatever stays as the step left it is in the one sentence that a model is sure to read. */
static char *describe_undoing(const struct step *step)
{
    const struct strlist *left = undo_warnings(step->parts->undo);
    AUTO_FREE char *list = strlist_join(left, "; ");
    return left->count ? mem_printf("the step was undone only in part: %s", list)
                       : mem_strdup("the step was undone");
}

static void finish(void *context, const struct setback *none)
{
    (void)none;
    struct step *step = context;
    const struct session_parts *parts = step->parts;
    bool lost = (step->ran && worker_take_loss(parts->worker)) || step->lost_before;
    undo_end_step(parts->undo);
    output_pipes_detach(parts->output);
    if (supervisor_is_gone(parts->supervisor)) {
        lost = true;
        step->rolled_back = false;
        free(step->postscript);
        step->postscript = execution_take_box_end(parts, &step->end);
    } else if (lost) {
        AUTO_FREE char *undoing = step->postscript;
        step->postscript =
            mem_printf(LOST_TEXT "%s%s", undoing ? "; " : "", undoing ? undoing : "");
    }
    if (lost && step->end.status == 0 && !run_is_stopped(step->run))
        run_warn(step->run, step->postscript);
    step->end.postscript = step->postscript;
    step->end.files_undone = step->rolled_back && !undo_leaves_workspace(parts->undo);
    step->end.extra = json_pack("{so sb sb}", "session_id", codec_json_string(parts->id),
                                "state_lost", lost, "rolled_back", step->rolled_back);
    run_keep_input(step->run, parts->inputs);
    run_end(step->run, &step->end);
}

static void give_up(struct step *step, const struct setback *setback)
{
    if (setback->limit)
        run_warn(step->run, setback->err.text);
    else if (setback->err.kind == ERR_TOO_LARGE)
        step->end.obstacle = setback->err;
    else
        step->end.fault = setback->err;
    step->end.limit = setback->limit;
    finish(step, NULL);
}

static void on_undone(void *context, const struct setback *setback)
{
    struct step *step = context;
    const struct strlist *left = undo_warnings(step->parts->undo);
    for (size_t i = 0; i < left->count; i++)
        run_warn(step->run, left->items[i]);
    if (setback)
        run_warn(step->run, setback->err.text);
    step->rolled_back = !setback;
    step->postscript = setback ? mem_printf("the step could not be undone: %s", setback->err.text)
                               : describe_undoing(step);
    worker_end_if_lost(step->parts->worker, then(step, finish));
}

static bool has_failed(const struct step *step)
{
    return step->end.status || run_is_stopped(step->run) || run_has_overrun(step->run) ||
           (step->kind == &cell_kind && !peer_is_usable(worker_peer(step->parts->worker)));
}

static void conclude(void *context)
{
    struct step *step = context;
    const struct session_parts *parts = step->parts;
    if (!step->program->request.atomic || !has_failed(step)) {
        worker_end_if_lost(parts->worker, then(step, finish));
        return;
    }
    if (step->group && undo_has_step_mark(parts->undo))
        supervisor_tell(parts->supervisor, "kill_group", step->group, 0);
    undo_step(parts->undo, then(step, on_undone));
}

/* What the init has to say of guarded names belongs in this step's result. */
static void on_executed(void *context, pid_t group)
{
    struct step *step = context;
    if (step->execution)
        step->kind->free(mem_take(&step->execution));
    step->group = group;
    shared_box_confirm_guards(step->parts->shared, conclude, step);
}

static void execute(void *context, const struct staging *staging)
{
    struct step *step = context;
    if (staging)
        execution_charge_staged(step->parts, &step->program->request);
    step->order.staging = staging;
    if (!staging || run_is_stopped(step->run) || supervisor_is_gone(step->parts->supervisor)) {
        on_executed(step, 0);
    } else if ((step->execution = step->kind->start(&step->order))) {
        run_start_clock(step->run);
    } else {
        err_sys(&step->end.fault, "can't make a step's pipes");
        on_executed(step, 0);
    }
}

static void stage(void *context, const struct setback *setback)
{
    struct step *step = context;
    if (setback) {
        give_up(step, setback);
    } else if (run_is_stopped(step->run)) {
        finish(step, NULL);
    } else {
        step->ran = true;
        execution_pass_news(step->parts, step->run);
        step->lost_before = worker_take_loss(step->parts->worker);
        run_stage(step->run, &step->end, execute);
    }
}

static void mark(void *context, const struct setback *setback)
{
    struct step *step = context;
    if (setback) {
        give_up(step, setback);
    } else if (step->program->request.atomic) {
        undo_mark_step(step->parts->undo, step->kind == &cell_kind, then(step, stage));
    } else {
        undo_drop_step_files(step->parts->undo);
        stage(step, NULL);
    }
}

static void on_reviewed(void *context)
{
    struct step *step = context;
    if (run_is_decided(step->run) || supervisor_is_gone(step->parts->supervisor))
        finish(step, NULL);
    else if (step->kind == &cell_kind)
        worker_ensure(step->parts->worker, then(step, mark));
    else
        worker_end_if_lost(step->parts->worker, then(step, mark));
}

static void on_verdict(void *context, const struct frame *verdict)
{
    struct step *step = context;
    if (verdict)
        run_take_verdict(step->run, verdict);
    if (verdict && frame_get(verdict, "program").data)
        run_review_magics(step->run, verdict, on_reviewed);
    else
        on_reviewed(step);
}

/* The interpreter has run earlier steps, so it is the supervisor that is asked. */
static void review(void *context)
{
    struct step *step = context;
    const struct session_parts *parts = step->parts;

    if (!program_is_python(step->program) || run_is_decided(step->run) ||
        parts->setup->policy->validator.mode == VALIDATOR_OFF) {
        on_reviewed(step);
        return;
    }
    struct buf *frame = frame_stream_begin(supervisor_stream(parts->supervisor), "review");
    frame_add(frame, "code", step->program->code);
    if (step->kind == &cell_kind)
        frame_add_number(frame, "cell", 1);
    supervisor_ask(parts->supervisor, frame, (struct supervisor_reply){on_verdict, step});
}

/* The host may have replaced a guarded file since the last step. */
static void start(void *context)
{
    struct step *step = context;
    run_use_box(step->run, step->parts->box, true);
    shared_box_confirm_guards(step->parts->shared, review, step);
}

static void stop(void *context)
{
    const struct step *step = context;
    if (step->execution)
        step->kind->stop(step->execution);
}

static void pause_output(void *context, bool paused)
{
    const struct step *step = context;
    output_pipes_pause(step->parts->output, paused);
}

/* Whoever is told of the result may ask for the next step at once. */
static void answering(void *context)
{
    const struct step *step = context;
    gate_share(step->parts->gate);
    shared_box_release_notes(step->parts->shared);
}

static void release(void *context)
{
    struct step *step = context;
    /* Building the next spare sooner would have held up the first result. In a fork, that may be
     * of a step with any number. */
    pool_restock_soon(step->parts->pool);
    gate_leave(step->parts->gate, GATE_SHARED);
    json_decref(step->end.extra);
    free(step->postscript);
    free(step);
}

int step_submit(const struct session_parts *parts, uint64_t number, const struct request *request,
                const struct run_hooks *hooks, struct run **out, struct err *err)
{
    static const struct run_driver driver = {start, stop, pause_output, answering, release};
    if (request->kind == REQUEST_VALIDATE)
        return err_refuse(err, ERR_INVALID, "a validation is no step of a session");
    int rc = paths_check_cwd(parts, request->cwd, err);
    if (rc == 0 && request->atomic)
        rc = undo_check_possible(parts->undo, err);
    if (rc < 0 || (rc = gate_enter(parts->gate, GATE_EXCLUSIVE, err)) < 0)
        return rc;

    struct step *step = mem_alloc(sizeof *step);
    step->parts = parts;
    step->run = *out = run_new(parts->runs, request, hooks, &driver, step);
    step->program = run_program(step->run);
    /* Python that has a file name runs as a script does, in a process of its own. */
    step->kind =
        program_is_python(step->program) && !request->filename ? &cell_kind : &process_kind;
    step->order =
        (struct execution_order){parts, step->run, NULL, number, &step->end, on_executed, step};
    step->end.status = -1;
    shared_box_claim_notes(parts->shared);
    run_admit(step->run, pool_hold(parts->pool), parts->id);
    return 0;
}
