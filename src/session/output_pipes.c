#include "session/output_pipes.h"

#include "io/loop.h"

#include <sys/queue.h>
#include <unistd.h>

#define PIPES_MAX 128
#define BACKLOG_BYTES MIB
#define CHUNK (64 * KIB)
/* More than a pipe can hold. */
#define DRAIN_CHUNKS 32

struct output_pipe {
    TAILQ_ENTRY(output_pipe) link;
    struct output_pipes *pipes;
    struct event *readable;
    enum stream stream;
    struct run *run; /* NULL once its step is over */
};

struct output_pipes {
    struct event_base *events;
    struct box *box;
    bool paused;
    struct run *follower;      /* of the interpreter */
    struct capture backlog[2]; /* what that printed while it had none */
    TAILQ_HEAD(, output_pipe) all;
    size_t count;
};

static void pipe_free(struct output_pipe *pipe)
{
    TAILQ_REMOVE(&pipe->pipes->all, pipe, link);
    pipe->pipes->count--;
    loop_close(&pipe->readable);
    free(pipe);
}

/* Returns what read() did. */
static ssize_t read_once(const struct output_pipe *pipe)
{
    char data[CHUNK];
    ssize_t len = read(event_get_fd(pipe->readable), data, sizeof data);
    if (len > 0 && pipe->run)
        run_take_output(pipe->run, pipe->stream, (struct bytes){data, (size_t)len});
    return len;
}

static void on_readable(int fd, short what, void *context)
{
    (void)fd, (void)what;
    if (read_once(context) == 0)
        pipe_free(context);
}

struct output_pipes *output_pipes_new(struct event_base *events, struct box *box)
{
    struct output_pipes *pipes = mem_alloc(sizeof *pipes);
    *pipes = (struct output_pipes){
        events, box, .backlog = {capture_new(BACKLOG_BYTES), capture_new(BACKLOG_BYTES)}};
    TAILQ_INIT(&pipes->all);
    return pipes;
}

void output_pipes_free(struct output_pipes *pipes)
{
    if (!pipes)
        return;
    for (struct output_pipe *pipe = TAILQ_FIRST(&pipes->all), *next; pipe; pipe = next) {
        next = TAILQ_NEXT(pipe, link);
        pipe_free(pipe);
    }
    capture_free(&pipes->backlog[STREAM_STDOUT]);
    capture_free(&pipes->backlog[STREAM_STDERR]);
    free(pipes);
}

void output_pipes_take(struct output_pipes *pipes, enum stream stream, struct bytes data)
{
    if (pipes->follower)
        run_take_output(pipes->follower, stream, data);
    else
        capture_add(&pipes->backlog[stream], data);
}

void output_pipes_follow_interpreter(struct output_pipes *pipes, struct run *run)
{
    pipes->follower = run;
    for (int stream = STREAM_STDOUT; stream <= STREAM_STDERR; stream++) {
        struct capture *backlog = &pipes->backlog[stream];
        if (!backlog->total)
            continue;
        AUTO_BUF room = {0};
        run_take_output(run, stream, capture_bytes(backlog, &room));
        capture_free(backlog);
        *backlog = capture_new(BACKLOG_BYTES);
    }
    box_read_output(pipes->box, !pipes->paused);
}

int output_pipes_add(struct output_pipes *pipes, struct run *run, enum stream stream)
{
    if (pipes->count >= PIPES_MAX)
        pipe_free(TAILQ_FIRST(&pipes->all));
    int ends[2], rc = box_plan_make_pipe(box_plan(pipes->box), ends, 0);
    if (rc < 0)
        return rc;
    struct output_pipe *pipe = mem_alloc(sizeof *pipe);
    *pipe = (struct output_pipe){.pipes = pipes, .stream = stream, .run = run};
    pipe->readable = loop_event(pipes->events, ends[0], EV_READ | EV_PERSIST, on_readable, pipe);
    if (!pipes->paused)
        event_add(pipe->readable, NULL);
    TAILQ_INSERT_TAIL(&pipes->all, pipe, link);
    pipes->count++;
    return ends[1];
}

void output_pipes_pause(struct output_pipes *pipes, bool paused)
{
    pipes->paused = paused;
    box_read_output(pipes->box, !(paused && pipes->follower));
    struct output_pipe *pipe;
    TAILQ_FOREACH (pipe, &pipes->all, link) {
        if (pipe->run && paused)
            event_del(pipe->readable);
        else
            event_add(pipe->readable, NULL);
    }
}

void output_pipes_detach(struct output_pipes *pipes)
{
    box_drain(pipes->box);
    pipes->follower = NULL;
    struct output_pipe *pipe;
    TAILQ_FOREACH (pipe, &pipes->all, link) {
        for (int i = 0; pipe->run && i < DRAIN_CHUNKS && read_once(pipe) > 0; i++)
            continue;
        pipe->run = NULL;
    }
    if (pipes->paused)
        output_pipes_pause(pipes, false);
}
