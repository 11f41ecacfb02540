#include "io/writer.h"

#include "base/fd.h"

#include <poll.h>
#include <unistd.h>

#define RELAY_CHUNK (64 * KIB)
#define BACKGROUND_RETRY_MS 100

struct writer {
    struct engine *engine;
    int fd;
    bool owned;
    bool finishing;
    int failure;
    int source_fd;
    struct buf pending;
    size_t sent;
    struct event *writable;
    struct event *readable;
    struct event *retry;
};

struct writer *writer_new(struct engine *engine, int fd, bool owned)
{
    struct writer *feed = mem_alloc(sizeof *feed);
    *feed = (struct writer){engine, fd, owned, .source_fd = -1, .pending = buf_with_max(GIB)};
    return feed;
}

static void shut(struct writer *feed)
{
    engine_drop_event(&feed->writable);
    engine_drop_event(&feed->readable);
    engine_drop_event(&feed->retry);
    buf_free(&feed->pending);
    if (feed->owned)
        fd_close(&feed->fd);
    feed->fd = -1;
}

void writer_free(struct writer *feed)
{
    if (feed)
        shut(feed);
    free(feed);
}

static void on_ready(int fd, short what, void *context);

static void wait_for(struct writer *feed, struct event **event, int fd, short what)
{
    if (!*event)
        *event = engine_event(feed->engine, fd, what, on_ready, feed);
    if (event_add(*event, NULL) < 0)
        shut(feed);
}

/* Returns how much was taken; all of it, if nobody is left to read. */
static size_t write_some(struct writer *feed, struct bytes data)
{
    ssize_t len = data.len ? write(feed->fd, data.data, data.len) : 0;
    if (len >= 0 || errno == EAGAIN || errno == EINTR)
        return len > 0 ? (size_t)len : 0;
    feed->failure = errno == EPIPE || errno == ECONNRESET ? 0 : -errno;
    shut(feed);
    return data.len;
}

/* What is typed meanwhile is another job's, and no event tells when the terminal is ours again. */
static void wait_for_foreground(struct writer *feed)
{
    if (tcgetpgrp(feed->source_fd) < 0) {
        shut(feed);
        return;
    }
    if (!feed->retry)
        feed->retry = engine_event(feed->engine, -1, 0, on_ready, feed);
    engine_set_timer(feed->retry, BACKGROUND_RETRY_MS);
}

/* The source is the caller's too, so its flags stay as they are. A file is always readable, which
 * is as well, since epoll refuses files. */
static void pull(struct writer *feed)
{
    if (poll(&(struct pollfd){feed->source_fd, POLLIN}, 1, 0) == 0) {
        wait_for(feed, &feed->readable, feed->source_fd, EV_READ);
        return;
    }
    char *room = buf_reserve(&feed->pending, RELAY_CHUNK);
    ssize_t len = room ? read(feed->source_fd, room, RELAY_CHUNK) : 0;
    if (len < 0 && errno == EIO) {
        wait_for_foreground(feed);
        return;
    }
    if (len == 0 || (len < 0 && errno != EAGAIN && errno != EINTR)) {
        shut(feed);
        return;
    }
    buf_commit(&feed->pending, len > 0 ? (size_t)len : 0);
    wait_for(feed, &feed->writable, feed->fd, EV_WRITE);
}

static void advance(struct writer *feed)
{
    if (feed->fd < 0)
        return;
    feed->sent += write_some(feed, (struct bytes){buf_text(&feed->pending) + feed->sent,
                                                  feed->pending.len - feed->sent});
    if (feed->fd < 0)
        return;
    if (feed->sent < feed->pending.len) {
        wait_for(feed, &feed->writable, feed->fd, EV_WRITE);
        return;
    }
    buf_free(&feed->pending);
    feed->sent = 0;
    if (feed->source_fd >= 0)
        pull(feed);
    else if (feed->finishing)
        shut(feed);
}

static void on_ready(int fd, short what, void *context)
{
    (void)fd, (void)what;
    advance(context);
}

int writer_add(struct writer *feed, struct bytes data)
{
    size_t taken = feed->fd < 0 ? data.len : feed->pending.len ? 0 : write_some(feed, data);
    if (taken == data.len)
        return feed->failure;
    if ((feed->failure = buf_add(&feed->pending, data.data + taken, data.len - taken)) < 0)
        shut(feed);
    else
        wait_for(feed, &feed->writable, feed->fd, EV_WRITE);
    return feed->failure;
}

void writer_relay(struct writer *feed, int source_fd)
{
    feed->source_fd = source_fd;
    advance(feed);
}

void writer_finish(struct writer *feed)
{
    feed->finishing = true;
    advance(feed);
}
