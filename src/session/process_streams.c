#include "session/process_streams.h"

#include "base/fd.h"
#include "io/outflow.h"
#include "io/reader.h"
#include "pool/box_plan.h"

#include <errno.h>
#include <fcntl.h>

/* Of each stream, whatever limits.output allows: a read is encoded on the loop. */
#define LOG_MAX MIB
#define END_OF_FILE_KEY "\x04"

struct process_streams {
    struct event_base *events;
    struct process_streams_hooks hooks;
    struct outflow *input;
    struct reader *readers[2];
    struct log_buffer logs[2];
    int terminal;
    bool in_line; /* the last that was typed did not end a line */
};

struct process_streams *process_streams_new(struct event_base *events, uint64_t output_limit,
                                            struct process_streams_hooks hooks)
{
    struct log_buffer log = log_buffer_new(output_limit < LOG_MAX ? output_limit : LOG_MAX);
    struct process_streams *streams = mem_alloc(sizeof *streams);
    *streams = (struct process_streams){events, hooks, .logs = {log, log}, .terminal = -1};
    return streams;
}

void process_streams_free(struct process_streams *streams)
{
    outflow_free(streams->input);
    for (size_t i = 0; i < COUNT_OF(streams->readers); i++) {
        reader_free(streams->readers[i]);
        log_buffer_free(&streams->logs[i]);
    }
    fd_close(&streams->terminal);
    free(streams);
}

static void take(struct process_streams *streams, enum stream stream, struct bytes data)
{
    if (data.len) {
        log_buffer_add(&streams->logs[stream], data);
        streams->hooks.output(streams->hooks.context, stream, data);
    } else if (streams->terminal >= 0) {
        /* With nobody at its other end, it would be ready for ever, and take nothing. */
        outflow_free(mem_take(&streams->input));
    }
    streams->hooks.changed(streams->hooks.context);
}

static void on_stdout(void *context, struct bytes data)
{
    take(context, STREAM_STDOUT, data);
}

static void on_stderr(void *context, struct bytes data)
{
    take(context, STREAM_STDERR, data);
}

static void connect_to(struct process_streams *streams, int input, int out)
{
    streams->input = outflow_new(streams->events, input, PROCESS_INPUT_MAX, streams->hooks.changed,
                                 streams->hooks.context);
    streams->readers[STREAM_STDOUT] = reader_new(streams->events, out, on_stdout, streams);
}

int process_streams_open_pipes(struct process_streams *streams, const struct plan *plan,
                               int theirs[3])
{
    int ours[3];
    for (size_t i = 0; i < COUNT_OF(ours); i++) {
        int ends[2], side = i == 0, rc = box_plan_make_pipe(plan, ends, side);
        if (rc < 0) {
            fd_close_each(ours, i);
            fd_close_each(theirs, i);
            return rc;
        }
        ours[i] = ends[side];
        theirs[i] = ends[!side];
    }
    connect_to(streams, ours[0], ours[1]);
    streams->readers[STREAM_STDERR] = reader_new(streams->events, ours[2], on_stderr, streams);
    return 0;
}

int process_streams_open_terminal(struct process_streams *streams, int ends[PTY_ENDS],
                                  struct pty_size size, int theirs[3])
{
    AUTO_FD input = fcntl(ends[PTY_OUTER], F_DUPFD_CLOEXEC, 0);
    AUTO_FD out = input < 0 ? -1 : fcntl(input, F_DUPFD_CLOEXEC, 0);
    int rc = out < 0 ? -errno : pty_resize(out, size);
    if (rc < 0)
        return rc;
    streams->terminal = fd_take(&ends[PTY_OUTER]);
    connect_to(streams, fd_take(&input), fd_take(&out));
    theirs[0] = fd_take(&ends[PTY_INNER]);
    theirs[1] = theirs[2] = -1;
    return 0;
}

void process_streams_pause(struct process_streams *streams, bool paused)
{
    reader_pause(streams->readers[STREAM_STDOUT], paused);
    reader_pause(streams->readers[STREAM_STDERR], paused);
}

void process_streams_finish(struct process_streams *streams)
{
    process_streams_pause(streams, false);
    reader_drain(streams->readers[STREAM_STDOUT]);
    reader_drain(streams->readers[STREAM_STDERR]);
    outflow_free(mem_take(&streams->input));
    fd_close(&streams->terminal);
}

const struct log_buffer *process_streams_log(const struct process_streams *streams,
                                             enum stream stream)
{
    return &streams->logs[stream];
}

int process_streams_write(struct process_streams *streams, struct bytes data)
{
    int rc = streams->input ? outflow_add(streams->input, data) : -EPIPE;
    if (rc == 0 && data.len)
        streams->in_line = data.data[data.len - 1] != '\n' && data.data[data.len - 1] != '\r';
    return rc;
}

int process_streams_end_input(struct process_streams *streams)
{
    if (!streams->input)
        return 0;
    if (streams->terminal < 0) {
        outflow_close(streams->input);
        return 0;
    }
    /* Within a line, the first only hands that over. */
    int rc = outflow_add(streams->input, bytes_of(streams->in_line ? END_OF_FILE_KEY END_OF_FILE_KEY
                                                                   : END_OF_FILE_KEY));
    streams->in_line &= rc < 0;
    return rc;
}

int process_streams_resize(struct process_streams *streams, struct pty_size size)
{
    return streams->terminal < 0 ? -ENOTTY : pty_resize(streams->terminal, size);
}
