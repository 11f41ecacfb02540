#include "io/writer.h"

#include "base/fd.h"
#include "io/loop.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#define RELAY_CHUNK (64 * KIB)
#define RETRY_MS 100

struct writer {
    struct event_base *events;
    int fd;
    int source_fd;
    int failure;
    bool to_terminal;
    struct bytes pending;
    char *chunk; /* what was last read from the source */
    struct event *writable;
    struct event *readable;
    struct event *retry;
};

struct writer *writer_new(struct event_base *events, int fd)
{
    struct writer *writer = mem_alloc(sizeof *writer);
    *writer = (struct writer){events, fd, .source_fd = -1};
    return writer;
}

struct writer *writer_for_terminal(struct event_base *events, int fd)
{
    struct writer *writer = writer_new(events, fd);
    writer->to_terminal = true;
    return writer;
}

static void shut(struct writer *writer, int failure)
{
    writer->failure = failure;
    loop_drop(&writer->writable);
    loop_drop(&writer->readable);
    loop_drop(&writer->retry);
    free(mem_take(&writer->chunk));
    fd_close(&writer->fd);
}

void writer_free(struct writer *writer)
{
    if (writer)
        shut(writer, 0);
    free(writer);
}

static void on_ready(int fd, short what, void *context);

static void wait_for(struct writer *writer, struct event **event, int fd, short what)
{
    if (!*event)
        *event = loop_event(writer->events, fd, what, on_ready, writer);
    if (event_add(*event, NULL) < 0)
        shut(writer, -EIO);
}

static void retry_soon(struct writer *writer)
{
    if (!writer->retry)
        writer->retry = loop_timer(writer->events, on_ready, writer);
    loop_set_timer(writer->retry, RETRY_MS);
}

/* A terminal forgets Ctrl-D once it is read, or when its mode changes, so that is typed again and
 * again. */
static void end_input(struct writer *writer)
{
    if (!writer->to_terminal) {
        shut(writer, 0);
        return;
    }
    writer->source_fd = -1;
    writer->pending = bytes_of("\004");
    retry_soon(writer);
}

/* What is typed meanwhile is another job's, and no event tells when the terminal is ours again. */
static void wait_for_foreground(struct writer *writer)
{
    if (tcgetpgrp(writer->source_fd) < 0)
        end_input(writer);
    else
        retry_soon(writer);
}

/* The source is the caller's too, so its flags stay as they are. A file is always readable, which
 * is as well, since epoll refuses files. */
static void pull(struct writer *writer)
{
    if (poll(&(struct pollfd){writer->source_fd, POLLIN}, 1, 0) == 0) {
        wait_for(writer, &writer->readable, writer->source_fd, EV_READ);
        return;
    }
    if (!writer->chunk)
        writer->chunk = mem_resize(NULL, 1, RELAY_CHUNK);
    ssize_t len = read(writer->source_fd, writer->chunk, RELAY_CHUNK);
    if (len < 0 && errno == EIO) {
        wait_for_foreground(writer);
    } else if (len == 0 || (len < 0 && errno != EAGAIN && errno != EINTR)) {
        end_input(writer);
    } else {
        writer->pending = (struct bytes){writer->chunk, len > 0 ? (size_t)len : 0};
        wait_for(writer, &writer->writable, writer->fd, EV_WRITE);
    }
}

static void advance(struct writer *writer)
{
    struct bytes *pending = &writer->pending;
    ssize_t len = pending->len ? write(writer->fd, pending->data, pending->len) : 0;
    if (len < 0 && errno != EAGAIN && errno != EINTR) {
        shut(writer, errno == EPIPE ? 0 : -errno);
        return;
    }
    if (len > 0)
        *pending = (struct bytes){pending->data + len, pending->len - (size_t)len};
    if (pending->len)
        wait_for(writer, &writer->writable, writer->fd, EV_WRITE);
    else if (writer->source_fd >= 0)
        pull(writer);
    else
        end_input(writer);
}

static void on_ready(int fd, short what, void *context)
{
    (void)fd, (void)what;
    advance(context);
}

void writer_pour(struct writer *writer, struct bytes data)
{
    writer->pending = data;
    advance(writer);
}

void writer_relay(struct writer *writer, int source_fd)
{
    writer->source_fd = source_fd;
    advance(writer);
}

int writer_failure(const struct writer *writer)
{
    return writer ? writer->failure : 0;
}
