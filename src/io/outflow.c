#include "io/outflow.h"

#include "io/loop.h"

#include <errno.h>
#include <event2/buffer.h>

struct outflow {
    struct event *writable; /* NULL once it is closed */
    struct evbuffer *waiting;
    size_t max;
    bool closing;
    void (*moved)(void *context);
    void *context;
};

/* False if the reader is gone. */
static bool flush(struct outflow *outflow)
{
    struct evbuffer *waiting = outflow->waiting;
    bool failed = evbuffer_get_length(waiting) &&
                  evbuffer_write(waiting, event_get_fd(outflow->writable)) < 0 && errno != EAGAIN &&
                  errno != EINTR;
    if (failed)
        evbuffer_drain(waiting, evbuffer_get_length(waiting));
    if (evbuffer_get_length(waiting))
        event_add(outflow->writable, NULL);
    else if (failed || outflow->closing)
        loop_close(&outflow->writable);
    return !failed;
}

static void on_writable(int fd, short what, void *context)
{
    (void)fd, (void)what;
    struct outflow *outflow = context;
    flush(outflow);
    if (outflow->moved)
        outflow->moved(outflow->context);
}

struct outflow *outflow_new(struct event_base *events, int fd, size_t max,
                            void (*moved)(void *context), void *context)
{
    struct outflow *outflow = mem_alloc(sizeof *outflow);
    *outflow = (struct outflow){loop_event(events, fd, EV_WRITE, on_writable, outflow),
                                evbuffer_new(), max, .moved = moved, .context = context};
    if (!outflow->waiting)
        abort();
    return outflow;
}

void outflow_free(struct outflow *outflow)
{
    if (!outflow)
        return;
    loop_close(&outflow->writable);
    evbuffer_free(outflow->waiting);
    free(outflow);
}

int outflow_add(struct outflow *outflow, struct bytes data)
{
    if (!outflow->writable || outflow->closing)
        return -EPIPE;
    if (evbuffer_get_length(outflow->waiting) + data.len > outflow->max)
        return -EAGAIN;
    if (data.len && evbuffer_add(outflow->waiting, data.data, data.len) < 0)
        abort();
    return flush(outflow) ? 0 : -EPIPE;
}

void outflow_close(struct outflow *outflow)
{
    outflow->closing = true;
    if (outflow->writable)
        flush(outflow);
}
