#include "session/cell.h"

#include "io/loop.h"
#include "run/guest_messages.h"

#include <signal.h>

/* One interrupt may only end the command that the step is waiting for. */
#define INTERRUPTS 4
#define INTERRUPT_MS 375

struct cell {
    const struct execution_order *order;
    struct peer *interpreter;
    struct writer *input;
    struct event *news;
    struct event *alarm;
    bool following; /* the interpreter's output */
    bool ended;
    pid_t group;
    unsigned signals; /* sent to stop it */
    bool killed;
};

/* Interrupts while there is state to keep, then kills the interpreter, and at last the box. */
static void escalate(struct cell *cell)
{
    const struct session_parts *parts = cell->order->parts;
    const struct peer_state *state = peer_state(cell->interpreter);
    if (cell->killed) {
        supervisor_end_box(parts->supervisor);
        return;
    }
    bool comes_back =
        run_program(cell->order->run)->request.atomic && undo_has_step_mark(parts->undo);
    cell->killed = comes_back || state->unreachable || cell->signals == INTERRUPTS;
    cell->signals++;
    supervisor_tell(parts->supervisor, "signal", state->pid, cell->killed ? SIGKILL : SIGINT);
    loop_set_timer(cell->alarm, cell->killed ? PEER_KILL_MS : INTERRUPT_MS);
    output_pipes_pause(parts->output, false); /* or it may block before it can be interrupted */
}

static void on_alarm(int fd, short what, void *context)
{
    (void)fd, (void)what;
    struct cell *cell = context;
    if (!cell->ended)
        escalate(cell);
}

static void on_news(int fd, short what, void *context)
{
    (void)fd, (void)what;
    struct cell *cell = context;
    const struct execution_order *order = cell->order;
    const struct peer_state *state = peer_state(cell->interpreter);
    /* Not at the start, which may be within engine_submit(), where no hook may be called. */
    if (!cell->following)
        output_pipes_follow_interpreter(order->parts->output, order->run);
    cell->following = true;
    /* It may have ended in time while we were looking elsewhere. */
    if (!cell->ended)
        frame_stream_drain(peer_stream(cell->interpreter));
    if (!cell->ended && state->reaped)
        execution_take_exit(order, &state->exit);
    if (cell->ended || state->reaped)
        order->ended(order->context, cell->group);
    else if (!cell->signals && (run_is_stopped(order->run) || state->garbled))
        escalate(cell);
}

static void wake(void *context)
{
    const struct cell *cell = context;
    loop_wake(cell->news);
}

static void on_frame(void *context, const struct frame *frame)
{
    struct cell *cell = context;
    if (cell->ended)
        return;
    if (!bytes_equal(frame->type, "done")) {
        run_take_frame(cell->order->run, frame);
        return;
    }
    cell->ended = true;
    /* It had not ended when we last looked, whatever time it now gives. */
    if (cell->signals)
        run_stop_clock(cell->order->run, 0);
    execution_take_done(cell->order, frame);
    if ((cell->group = (pid_t)(frame_get_number(frame, "group", 0) & INT32_MAX)))
        supervisor_tell(cell->order->parts->supervisor, "group", cell->group, 0);
    wake(cell);
}

static void *start(const struct execution_order *order)
{
    const struct session_parts *parts = order->parts;
    struct peer *interpreter = worker_peer(parts->worker);
    struct frame_stream *stream = peer_stream(interpreter);
    struct writer *input = NULL;
    bool has_input = run_program(order->run)->request.input.len > 0;
    if (has_input && !execution_attach_input(order, stream, &input))
        return NULL;
    struct cell *cell = mem_alloc(sizeof *cell);
    *cell = (struct cell){order, interpreter, input, loop_timer(parts->events, on_news, cell),
                          loop_timer(parts->events, on_alarm, cell)};
    peer_listen(interpreter, (struct peer_hooks){on_frame, wake, cell});
    meter_begin_peak(box_meter(parts->box), peer_state(interpreter)->pid);

    struct buf *frame = frame_stream_begin(stream, "step");
    if (has_input)
        frame_add_number(frame, "input", 1);
    guest_add_step(order->staging, order->number, frame);
    frame_stream_send(stream);
    wake(cell);
    return cell;
}

static void cell_free(void *execution)
{
    struct cell *cell = execution;
    peer_listen(cell->interpreter, (struct peer_hooks){0});
    writer_free(cell->input);
    loop_drop(&cell->news);
    loop_drop(&cell->alarm);
    free(cell);
}

const struct execution_kind cell_kind = {start, wake, cell_free};
