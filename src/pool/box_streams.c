#include "pool/box_streams.h"

#include "base/fd.h"
#include "io/loop.h"
#include "io/writer.h"
#include "pool/box_plan.h"

#include <fcntl.h>
#include <unistd.h>

#define CHUNK (64 * KIB)
/* More than a pipe can hold, or a terminal, which gives 4 KiB at a time. So a drain gets all that
 * was written before it. */
#define DRAIN_CHUNKS 32

struct box_streams {
    struct event_base *events;
    void (*output)(void *context, enum stream stream, struct bytes data);
    void *context;
    struct writer *input;
    struct event *outputs[2];
    int terminal; /* its inner end, or -1. With none open, reading the outer end would fail. */
};

struct box_streams *box_streams_new(struct event_base *events,
                                    void (*output)(void *context, enum stream, struct bytes),
                                    void *context)
{
    struct box_streams *streams = mem_alloc(sizeof *streams);
    *streams = (struct box_streams){events, output, context, .terminal = -1};
    return streams;
}

/* Returns true if more may be waiting. */
static bool read_once(struct box_streams *streams, enum stream stream)
{
    if (!streams->outputs[stream])
        return false;
    char data[CHUNK];
    ssize_t len = read(event_get_fd(streams->outputs[stream]), data, sizeof data);
    bool in_pieces = streams->terminal >= 0;
    if (len == 0 || (len < 0 && errno == EIO))
        loop_close(&streams->outputs[stream]);
    if (len > 0)
        streams->output(streams->context, stream, (struct bytes){data, (size_t)len});
    return in_pieces ? len > 0 : len == (ssize_t)sizeof data;
}

static void on_readable(int fd, short what, void *context)
{
    (void)what;
    struct box_streams *streams = context;
    struct event *out = streams->outputs[STREAM_STDOUT];
    read_once(streams, out && event_get_fd(out) == fd ? STREAM_STDOUT : STREAM_STDERR);
}

int box_streams_connect(struct box_streams *streams, struct order *order)
{
    int ends[2], rc = box_plan_make_pipe(&order->plan, ends, 1);
    if (rc < 0)
        return rc;
    order->fds[FD_STDIN] = ends[0];
    streams->input = writer_new(streams->events, ends[1]);
    for (int stream = STREAM_STDOUT; stream <= STREAM_STDERR; stream++) {
        if ((rc = box_plan_make_pipe(&order->plan, ends, 0)) < 0)
            return rc;
        order->fds[FD_STDOUT + stream] = ends[1];
        streams->outputs[stream] =
            loop_event(streams->events, ends[0], EV_READ | EV_PERSIST, on_readable, streams);
    }
    return 0;
}

int box_streams_use_terminal(struct box_streams *streams, int ends[PTY_ENDS])
{
    int keys = fcntl(ends[PTY_OUTER], F_DUPFD_CLOEXEC, 0);
    if (keys < 0)
        return -errno;
    box_streams_shut(streams);
    streams->input = writer_for_terminal(streams->events, keys);
    streams->outputs[STREAM_STDOUT] = loop_event(streams->events, fd_take(&ends[PTY_OUTER]),
                                                 EV_READ | EV_PERSIST, on_readable, streams);
    streams->terminal = fd_take(&ends[PTY_INNER]);
    return 0;
}

void box_streams_resize(struct box_streams *streams, struct pty_size size)
{
    if (streams->terminal >= 0)
        pty_resize(streams->terminal, size);
}

void box_streams_shut(struct box_streams *streams)
{
    fd_close(&streams->terminal);
    writer_free(mem_take(&streams->input));
    loop_close(&streams->outputs[STREAM_STDOUT]);
    loop_close(&streams->outputs[STREAM_STDERR]);
}

void box_streams_free(struct box_streams *streams)
{
    box_streams_shut(streams);
    free(streams);
}

void box_streams_give_input(struct box_streams *streams, struct bytes data, int source_fd)
{
    if (source_fd >= 0)
        writer_relay(streams->input, source_fd);
    else
        writer_pour(streams->input, data);
}

int box_streams_input_failure(const struct box_streams *streams)
{
    return writer_failure(streams->input);
}

void box_streams_read(struct box_streams *streams, bool reading)
{
    for (size_t i = 0; i < COUNT_OF(streams->outputs); i++) {
        if (streams->outputs[i] && reading)
            event_add(streams->outputs[i], NULL);
        else if (streams->outputs[i])
            event_del(streams->outputs[i]);
    }
}

void box_streams_drain(struct box_streams *streams)
{
    for (int stream = STREAM_STDOUT; stream <= STREAM_STDERR; stream++)
        for (int i = 0; i < DRAIN_CHUNKS && read_once(streams, stream); i++)
            continue;
}
