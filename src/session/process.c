#include "session/process.h"

#include "base/fd.h"
#include "io/loop.h"
#include "run/guest_messages.h"

#include <errno.h>
#include <signal.h>

struct process {
    const struct execution_order *order;
    struct writer *input;
    struct peer *runner; /* of a Python script */
    struct exit_watch watch;
    struct event *news;
    struct event *alarm;
    bool answered; /* the supervisor has said whether it started */
    pid_t pid;
    bool ended;
    bool killed;
};

static void on_alarm(int fd, short what, void *context)
{
    (void)fd, (void)what;
    const struct process *process = context;
    if (!process->ended)
        supervisor_end_box(process->order->parts->supervisor);
}

static void on_news(int fd, short what, void *context)
{
    (void)fd, (void)what;
    struct process *process = context;
    const struct execution_order *order = process->order;
    if (process->answered && process->ended) {
        order->ended(order->context, process->pid);
        return;
    }
    if (process->killed || !run_is_stopped(order->run))
        return;
    /* Even with no pid, since the program may have stopped the supervisor before that gave it. */
    if (!evtimer_pending(process->alarm, NULL))
        loop_set_timer(process->alarm, PEER_KILL_MS);
    if ((process->killed = process->pid != 0))
        supervisor_tell(order->parts->supervisor, "signal", process->pid, SIGKILL);
}

static void wake(void *context)
{
    const struct process *process = context;
    loop_wake(process->news);
}

static void on_runner_frame(void *context, const struct frame *frame)
{
    struct process *process = context;
    if (process->ended)
        return;
    if (!bytes_equal(frame->type, "done")) {
        run_take_frame(process->order->run, frame);
        return;
    }
    process->ended = true;
    execution_take_done(process->order, frame);
    wake(process);
}

static void on_exit_notice(void *context, const struct exit_notice *notice)
{
    struct process *process = context;
    if (notice->pid && notice->pid != process->pid)
        return;
    if (process->runner)
        frame_stream_drain(peer_stream(process->runner));
    if (!process->ended)
        execution_take_exit(process->order, notice);
    process->ended = true;
    wake(process);
}

/* It may have been done before the supervisor named it, and is then still there, waiting. */
static void follow_runner(const struct process *process)
{
    const struct execution_order *order = process->order;
    struct meter *meter = box_meter(order->parts->box);
    meter_follow(meter, process->pid);
    if (process->ended && !order->end->peak_bytes)
        order->end->peak_bytes = meter_read_peak(meter);
}

static void on_answer(void *context, const struct frame *answer)
{
    struct process *process = context;
    process->answered = true;
    if (answer && (process->pid = supervisor_pid_in(answer))) {
        if (process->runner)
            follow_runner(process);
    } else if (answer) {
        launcher_note_failure(process->order->end, (int)frame_get_number(answer, "errno", EIO));
    }
    process->ended |= !process->pid;
    wake(process);
}

static void process_free(void *execution)
{
    struct process *process = execution;
    supervisor_unwatch(&process->watch);
    peer_free(process->runner);
    writer_free(process->input);
    loop_drop(&process->news);
    loop_drop(&process->alarm);
    free(process);
}

/* Its three streams, and for Python a fourth. On failure, none of them is left on its way. */
static bool attach_streams(struct process *process, struct frame_stream *stream)
{
    const struct execution_order *order = process->order;
    const struct session_parts *parts = order->parts;
    AUTO_FD out = output_pipes_add(parts->output, order->run, STREAM_STDOUT);
    AUTO_FD errors = out < 0 ? out : output_pipes_add(parts->output, order->run, STREAM_STDERR);
    if (errors < 0 || !execution_attach_input(order, stream, &process->input))
        return false;
    frame_stream_attach(stream, fd_take(&out));
    frame_stream_attach(stream, fd_take(&errors));
    if (!program_is_python(run_program(order->run)))
        return true;
    if (!(process->runner = peer_order(parts->events, parts->supervisor, stream))) {
        frame_stream_detach(stream, 3);
        return false;
    }
    peer_listen(process->runner, (struct peer_hooks){on_runner_frame, .context = process});
    return true;
}

static void *start(const struct execution_order *order)
{
    const struct session_parts *parts = order->parts;
    const struct language *language = run_program(order->run)->language;
    struct frame_stream *stream = supervisor_stream(parts->supervisor);
    struct process *process = mem_alloc(sizeof *process);
    *process = (struct process){order, .watch = {on_exit_notice, process},
                                .news = loop_timer(parts->events, on_news, process),
                                .alarm = loop_timer(parts->events, on_alarm, process)};
    supervisor_watch(parts->supervisor, &process->watch);
    if (!attach_streams(process, stream)) {
        int cause = errno;
        process_free(process);
        errno = cause;
        return NULL;
    }
    meter_begin_peak(box_meter(parts->box), 0);

    struct buf *frame = frame_stream_begin(stream, process->runner ? "script" : "spawn");
    size_t words = 0;
    while (language && !process->runner && language->command[words])
        frame_add_text(frame, "arg", language->command[words++]);
    frame_add_number(frame, "script_at", (int64_t)words);
    guest_add_step(order->staging, order->number, frame);
    supervisor_ask(parts->supervisor, frame, (struct supervisor_reply){on_answer, process});
    return process;
}

const struct execution_kind process_kind = {start, wake, process_free};
