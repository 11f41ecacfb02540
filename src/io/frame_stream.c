#include "io/frame_stream.h"

#include "base/fd.h"
#include "io/loop.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define FDS_MAX 8
#define UNSENT_MAX (64 * MIB)
#define READ_SIZE (64 * KIB)
/* More than a socket holds, so that one drain takes all that a dead peer left. */
#define DRAIN_READS 32

struct frame_stream {
    int fd;
    struct event *readable;
    struct event *writable;
    struct frame_stream_hooks hooks;
    struct buf in;
    struct buf out;
    size_t sent;
    size_t frame_mark;
    int fds[FDS_MAX];
    size_t fd_count;
    bool in_hook;
    bool freed; /* during a hook */
    bool broken;
    bool given_up; /* on sending, */
    bool unsent;   /* though the peer was there */
};

/* A read then finds the end of the stream, and tells the owner. */
static void give_up_sending(struct frame_stream *stream, int error)
{
    stream->given_up = true;
    stream->unsent |= error != EPIPE && error != ECONNRESET;
    shutdown(stream->fd, SHUT_RDWR);
    buf_free(&stream->out);
    stream->sent = 0;
}

static ssize_t send_some(struct frame_stream *stream)
{
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(sizeof stream->fds)];
    } rights = {0};
    size_t size = stream->fd_count * sizeof(int);
    rights.header = (struct cmsghdr){CMSG_LEN(size), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA(&rights.header), stream->fds, size);
    struct iovec rest = {stream->out.data + stream->sent, stream->out.len - stream->sent};
    struct msghdr message = {
        .msg_iov = &rest,
        .msg_iovlen = 1,
        .msg_control = size ? &rights : NULL,
        .msg_controllen = size ? CMSG_SPACE(size) : 0,
    };
    return sendmsg(stream->fd, &message, MSG_NOSIGNAL | MSG_DONTWAIT);
}

static void flush(struct frame_stream *stream)
{
    while (stream->sent < stream->out.len) {
        ssize_t len = send_some(stream);
        if (len < 0 && errno == EAGAIN) {
            event_add(stream->writable, NULL);
            return;
        }
        fd_close_each(stream->fds, stream->fd_count);
        stream->fd_count = 0;
        if (len < 0) {
            give_up_sending(stream, errno);
            return;
        }
        stream->sent += (size_t)len;
    }
    stream->sent = 0;
    if (stream->out.capacity > READ_SIZE)
        buf_free(&stream->out);
    buf_truncate(&stream->out, 0);
}

static void on_writable(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    flush(context);
}

static bool pass_on_frames(struct frame_stream *stream)
{
    size_t used = 0;
    ssize_t len = 1;
    while (len > 0 && !stream->freed) {
        struct frame frame;
        struct bytes rest = {stream->in.data + used, stream->in.len - used};
        if ((len = frame_parse(rest, FRAME_STREAM_MAX, &frame)) > 0) {
            used += (size_t)len;
            stream->hooks.frame(stream->hooks.context, &frame);
        }
    }
    if (used == stream->in.len && stream->in.capacity > 2 * READ_SIZE)
        buf_free(&stream->in);
    else if (used)
        buf_consume(&stream->in, used);
    return len >= 0;
}

/* Returns whether there may be more. An older kernel drops what fd_refuse_rights() would refuse. */
static bool read_once(struct frame_stream *stream)
{
    char block[READ_SIZE];
    ssize_t len = recv(stream->fd, block, sizeof block, MSG_DONTWAIT);
    if (len < 0 && errno == EAGAIN)
        return false;
    /* A peer that closes with our frame unread resets the socket, ahead of its own last words. */
    if (len < 0 && errno == ECONNRESET)
        return true;
    if (len > 0 && buf_add(&stream->in, block, (size_t)len) == 0 && pass_on_frames(stream))
        return !stream->freed;
    stream->broken = true;
    event_del(stream->readable);
    shutdown(stream->fd, SHUT_RDWR); /* or a peer that writes on would wait for ever */
    enum frame_stream_end why = len > 0          ? FRAMES_GARBLED
                                : stream->unsent ? FRAMES_UNSENT
                                                 : FRAMES_HUNG_UP;
    if (!stream->freed)
        stream->hooks.ended(stream->hooks.context, why);
    return false;
}

static void read_at_most(struct frame_stream *stream, int reads)
{
    if (stream->in_hook || stream->broken)
        return;
    stream->in_hook = true;
    while (reads-- && read_once(stream))
        continue;
    stream->in_hook = false;
    if (stream->freed)
        frame_stream_free(stream);
}

static void on_readable(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    read_at_most(context, 1);
}

void frame_stream_drain(struct frame_stream *stream)
{
    read_at_most(stream, DRAIN_READS);
}

struct frame_stream *frame_stream_new(struct event_base *events, struct frame_stream_hooks hooks,
                                      int *peer)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return NULL;
    if (fd_refuse_rights(ends[0]) < 0) {
        fd_close_each(ends, COUNT_OF(ends));
        return NULL;
    }
    *peer = ends[1];
    struct frame_stream *stream = mem_alloc(sizeof *stream);
    *stream = (struct frame_stream){
        .fd = ends[0],
        .readable = loop_event(events, ends[0], EV_READ | EV_PERSIST, on_readable, stream),
        .writable = loop_event(events, ends[0], EV_WRITE, on_writable, stream),
        .hooks = hooks,
        .in = buf_with_max(FRAME_STREAM_MAX + 2 * READ_SIZE),
        .out = buf_with_max(UNSENT_MAX),
    };
    return stream;
}

void frame_stream_listen(struct frame_stream *stream)
{
    if (!stream->broken)
        event_add(stream->readable, NULL);
}

void frame_stream_free(struct frame_stream *stream)
{
    if (!stream)
        return;
    stream->freed = true;
    if (stream->in_hook)
        return;
    event_free(stream->readable);
    event_free(stream->writable);
    fd_close_each(stream->fds, stream->fd_count);
    close(stream->fd);
    buf_free(&stream->in);
    buf_free(&stream->out);
    free(stream);
}

struct buf *frame_stream_begin(struct frame_stream *stream, const char *type)
{
    stream->frame_mark = frame_begin(&stream->out, type);
    return &stream->out;
}

void frame_stream_attach(struct frame_stream *stream, int fd)
{
    if (stream->fd_count < FDS_MAX) {
        stream->fds[stream->fd_count++] = fd;
    } else { /* the peer has stopped reading */
        close(fd);
        stream->out.overflowed = true;
    }
}

static void send_what_is_added(struct frame_stream *stream)
{
    if (stream->out.overflowed)
        give_up_sending(stream, EMSGSIZE);
    else
        flush(stream);
}

void frame_stream_send(struct frame_stream *stream)
{
    frame_end(&stream->out, stream->frame_mark);
    send_what_is_added(stream);
}

void frame_stream_send_all(struct frame_stream *stream, struct buf *frames)
{
    if (stream->out.len || stream->out.overflowed) {
        buf_add(&stream->out, frames->data, frames->len);
        stream->out.overflowed |= frames->overflowed;
        buf_free(frames);
    } else {
        buf_free(&stream->out);
        stream->out = *frames;
        stream->out.max = UNSENT_MAX;
        *frames = buf_with_max(frames->max);
    }
    send_what_is_added(stream);
}

void frame_stream_detach(struct frame_stream *stream, size_t count)
{
    while (count-- && stream->fd_count)
        fd_close(&stream->fds[--stream->fd_count]);
}

bool frame_stream_has_dropped(const struct frame_stream *stream)
{
    return stream->given_up;
}
