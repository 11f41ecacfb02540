#include "io/frame_stream.h"

#include "base/fd.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define FRAME_MAX (8 * MIB + 4 * KIB)
#define UNSENT_MAX (64 * MIB)
#define READ_SIZE (64 * KIB)
/* More than a socket holds, so that one drain takes all that a dead peer left. */
#define DRAIN_READS 32

struct link {
    int fd;
    struct event *readable;
    struct event *writable;
    struct link_hooks hooks;
    struct buf in;
    struct buf out;
    size_t sent;
    size_t frame_mark;
    int fds[LINK_FDS_MAX];
    size_t fd_count;
    bool in_hook;
    bool freed; /* during a hook */
    bool broken;
};

/* A read then finds the end of the stream, and tells the owner. */
static void give_up_sending(struct link *link)
{
    shutdown(link->fd, SHUT_RDWR);
    buf_free(&link->out);
    link->sent = 0;
}

static ssize_t send_some(struct link *link)
{
    union {
        struct cmsghdr header;
        char space[CMSG_SPACE(sizeof link->fds)];
    } rights = {0};
    size_t size = link->fd_count * sizeof(int);
    rights.header = (struct cmsghdr){CMSG_LEN(size), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA(&rights.header), link->fds, size);
    struct iovec rest = {link->out.data + link->sent, link->out.len - link->sent};
    struct msghdr message = {
        .msg_iov = &rest,
        .msg_iovlen = 1,
        .msg_control = size ? &rights : NULL,
        .msg_controllen = size ? CMSG_SPACE(size) : 0,
    };
    return sendmsg(link->fd, &message, MSG_NOSIGNAL | MSG_DONTWAIT);
}

static void flush(struct link *link)
{
    while (link->sent < link->out.len) {
        ssize_t len = send_some(link);
        if (len < 0 && errno == EAGAIN) {
            event_add(link->writable, NULL);
            return;
        }
        fd_close_each(link->fds, link->fd_count);
        link->fd_count = 0;
        if (len < 0) {
            give_up_sending(link);
            return;
        }
        link->sent += (size_t)len;
    }
    link->sent = 0;
    if (link->out.capacity > READ_SIZE)
        buf_free(&link->out);
    buf_truncate(&link->out, 0);
}

static void on_writable(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    flush(context);
}

static bool pass_on_frames(struct link *link)
{
    size_t used = 0;
    ssize_t len = 1;
    while (len > 0 && !link->freed) {
        struct frame frame;
        struct bytes rest = {link->in.data + used, link->in.len - used};
        if ((len = frame_parse(rest, FRAME_MAX, &frame)) > 0) {
            used += (size_t)len;
            link->hooks.frame(link->hooks.context, &frame);
        }
    }
    if (used == link->in.len && link->in.capacity > 2 * READ_SIZE)
        buf_free(&link->in);
    else if (used)
        buf_consume(&link->in, used);
    return len >= 0;
}

/* Returns whether there may be more. An older kernel drops what fd_refuse_rights() would refuse. */
static bool read_once(struct link *link)
{
    char block[READ_SIZE];
    ssize_t len = recv(link->fd, block, sizeof block, MSG_DONTWAIT);
    if (len < 0 && errno == EAGAIN)
        return false;
    if (len > 0 && buf_add(&link->in, block, (size_t)len) == 0 && pass_on_frames(link))
        return !link->freed;
    link->broken = true;
    event_del(link->readable);
    if (!link->freed)
        link->hooks.broken(link->hooks.context, len > 0);
    return false;
}

static void read_at_most(struct link *link, int reads)
{
    if (link->in_hook || link->broken)
        return;
    link->in_hook = true;
    while (reads-- && read_once(link))
        continue;
    link->in_hook = false;
    if (link->freed)
        link_free(link);
}

static void on_readable(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    read_at_most(context, 1);
}

void link_drain(struct link *link)
{
    read_at_most(link, DRAIN_READS);
}

struct link *link_new(struct event_base *events, int fd, struct link_hooks hooks)
{
    struct link *link = mem_alloc(sizeof *link);
    *link = (struct link){
        .fd = fd,
        .readable = event_new(events, fd, EV_READ | EV_PERSIST, on_readable, link),
        .writable = event_new(events, fd, EV_WRITE, on_writable, link),
        .hooks = hooks,
        .in = buf_with_max(FRAME_MAX + 2 * READ_SIZE),
        .out = buf_with_max(UNSENT_MAX),
    };
    event_add(link->readable, NULL);
    return link;
}

struct link *link_new_pair(struct event_base *events, struct link_hooks hooks, int *peer)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return NULL;
    if (fd_refuse_rights(ends[0]) < 0) {
        fd_close_each(ends, COUNT_OF(ends));
        return NULL;
    }
    *peer = ends[1];
    return link_new(events, ends[0], hooks);
}

void link_free(struct link *link)
{
    if (!link)
        return;
    link->freed = true;
    if (link->in_hook)
        return;
    event_free(link->readable);
    event_free(link->writable);
    fd_close_each(link->fds, link->fd_count);
    close(link->fd);
    buf_free(&link->in);
    buf_free(&link->out);
    free(link);
}

struct buf *link_begin(struct link *link, const char *type)
{
    link->frame_mark = frame_begin(&link->out, type);
    return &link->out;
}

void link_attach(struct link *link, int fd)
{
    if (link->fd_count < LINK_FDS_MAX) {
        link->fds[link->fd_count++] = fd;
    } else { /* the peer has stopped reading */
        close(fd);
        link->out.overflowed = true;
    }
}

void link_send(struct link *link)
{
    frame_end(&link->out, link->frame_mark);
    if (link->out.overflowed)
        give_up_sending(link);
    else
        flush(link);
}
