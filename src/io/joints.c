#include "io/joints.h"

#include "base/fd.h"
#include "io/loop.h"
#include "io/tcp.h"

#include <fcntl.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <unistd.h>

#define PIPE_SIZE (256 * KIB)

struct joints {
    struct event_base *events;
    void (*moved)(void *context);
    void *context;
    int pipe[2]; /* for splice(); empty between calls */
    LIST_HEAD(, joint) all;
    size_t count;
};

/* One direction. It is read only while nothing of it waits to be written. */
struct flow {
    struct joint *joint;
    int from, to;
    struct event *readable, *writable;
    struct buf pending;
    size_t sent; /* of that */
    bool over;
};

struct joint {
    LIST_ENTRY(joint) link;
    struct joints *all;
    struct flow flows[2];
};

static void joint_free(struct joint *joint)
{
    for (size_t i = 0; i < COUNT_OF(joint->flows); i++) {
        loop_drop(&joint->flows[i].readable);
        loop_drop(&joint->flows[i].writable);
        buf_free(&joint->flows[i].pending);
    }
    for (size_t i = 0; i < COUNT_OF(joint->flows); i++)
        (joint->flows[i].over ? fd_close : tcp_reset)(&joint->flows[i].to);
    LIST_REMOVE(joint, link);
    joint->all->count--;
    free(joint);
}

static void send_pending(struct flow *flow)
{
    ssize_t len = write(flow->to, flow->pending.data + flow->sent, flow->pending.len - flow->sent);
    flow->sent += len > 0 ? (size_t)len : 0;
    flow->over = len < 0 && errno != EAGAIN;
    if (flow->over || flow->sent == flow->pending.len) {
        buf_free(&flow->pending);
        flow->sent = 0;
    }
}

/* What stayed in the pipe would go to another connection. */
static void pass_piped(struct flow *flow, size_t len)
{
    int pipe = flow->joint->all->pipe[0];
    ssize_t moved = splice(pipe, NULL, flow->to, NULL, len, SPLICE_F_NONBLOCK);
    flow->over = moved < 0 && errno != EAGAIN;
    size_t left = len - (moved > 0 ? (size_t)moved : 0);
    if (left && read(pipe, buf_reserve(&flow->pending, left), left) != (ssize_t)left)
        abort();
    if (left && !flow->over)
        buf_commit(&flow->pending, left);
}

/* splice() stops at an urgent byte for good, and read() goes on. */
static ssize_t read_past_urgent(struct flow *flow)
{
    char piece[4 * KIB];
    ssize_t len = read(flow->from, piece, sizeof piece);
    if (len > 0)
        buf_add(&flow->pending, piece, (size_t)len);
    return len;
}

/* False if its source was reset. */
static bool receive(struct flow *flow)
{
    int pipe = flow->joint->all->pipe[1];
    ssize_t len = splice(flow->from, NULL, pipe, NULL, PIPE_SIZE, SPLICE_F_NONBLOCK);
    if (len > 0)
        pass_piped(flow, (size_t)len);
    else if (len == 0 || errno == EAGAIN)
        len = read_past_urgent(flow);
    if (len == 0) {
        shutdown(flow->to, SHUT_WR);
        flow->over = true;
    }
    return len >= 0 || errno == EAGAIN;
}

static bool watch(struct event *event, bool wanted)
{
    return (wanted ? event_add(event, NULL) : event_del(event)) == 0;
}

/* A side that refuses what it is sent may have said why, so the other direction runs to its end. */
static void on_ready(int fd, short what, void *context)
{
    (void)fd;
    struct flow *flow = context;
    struct joint *joint = flow->joint;
    struct joints *all = joint->all;
    if (what & EV_WRITE)
        send_pending(flow);
    bool sound = ((what & EV_WRITE) || receive(flow)) &&
                 watch(flow->readable, !flow->over && !flow->pending.len) &&
                 watch(flow->writable, flow->pending.len > 0);
    if (!sound || (joint->flows[0].over && joint->flows[1].over))
        joint_free(joint);
    all->moved(all->context);
}

void joints_add(struct joints *joints, int one, int other)
{
    struct joint *joint = mem_alloc(sizeof *joint);
    joint->all = joints;
    LIST_INSERT_HEAD(&joints->all, joint, link);
    joints->count++;
    bool sound = true;
    for (size_t i = 0; i < COUNT_OF(joint->flows); i++) {
        struct flow *flow = &joint->flows[i];
        *flow = (struct flow){joint, i ? other : one, i ? one : other};
        flow->pending = buf_with_max(PIPE_SIZE);
        flow->readable =
            loop_event(joints->events, flow->from, EV_READ | EV_PERSIST, on_ready, flow);
        flow->writable =
            loop_event(joints->events, flow->to, EV_WRITE | EV_PERSIST, on_ready, flow);
        tcp_send_at_once(flow->to);
        sound &= watch(flow->readable, true);
    }
    if (!sound)
        joint_free(joint);
}

int joints_new(struct event_base *events, void (*moved)(void *context), void *context,
               struct joints **out, struct err *err)
{
    AUTO_FREE struct joints *joints = mem_alloc(sizeof *joints);
    *joints = (struct joints){events, moved, context};
    if (pipe2(joints->pipe, O_CLOEXEC | O_NONBLOCK) < 0)
        return err_sys(err, "make a pipe");
    fcntl(joints->pipe[0], F_SETPIPE_SZ, (int)PIPE_SIZE); /* a smaller one is only slower */
    *out = mem_take(&joints);
    return 0;
}

void joints_free(struct joints *joints)
{
    if (!joints)
        return;
    for (struct joint *joint = LIST_FIRST(&joints->all), *next; joint; joint = next) {
        next = LIST_NEXT(joint, link);
        joint_free(joint);
    }
    fd_close_each(joints->pipe, 2);
    free(joints);
}

size_t joints_count(const struct joints *joints)
{
    return joints->count;
}
