#include "sandbox/init_link.h"

#include "base/fd.h"
#include "io/loop.h"

#include <string.h>
#include <sys/socket.h>

struct init_link {
    struct event_base *events;
    const struct init_link_hooks *hooks;
    void *context;
    struct event *control; /* NULL once it is closed */
    struct event *gone;
};

static bool read_report(const struct init_link *link)
{
    struct report report;
    int fds[READY_FDS];
    int rc = report_receive(event_get_fd(link->control), &report, fds, READY_FDS);
    if (rc == 0)
        link->hooks->report(link->context, &report, fds);
    else if (rc != -EAGAIN)
        link->hooks->unreadable(link->context, rc);
    fd_close_each(fds, READY_FDS);
    return rc == 0;
}

static void on_control(int fd, short what, void *context)
{
    (void)fd;
    const struct init_link *link = context;
    if (what & EV_READ)
        read_report(link);
    else
        link->hooks->overdue(link->context);
}

static void on_gone(int fd, short what, void *context)
{
    (void)fd, (void)what;
    const struct init_link *link = context;
    link->hooks->gone(link->context);
}

struct init_link *init_link_new(struct event_base *events, const struct init_link_hooks *hooks,
                                void *context, int *peer)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return NULL;
    if (fd_set_nonblocking(ends[0]) < 0) {
        fd_close_each(ends, 2);
        return NULL;
    }
    struct init_link *link = mem_alloc(sizeof *link);
    *link = (struct init_link){events, hooks, context};
    link->control = loop_event(events, ends[0], EV_READ | EV_PERSIST, on_control, link);
    *peer = ends[1];
    return link;
}

void init_link_free(struct init_link *link)
{
    if (link)
        init_link_close(link, -1);
    free(link);
}

struct event_base *init_link_events(const struct init_link *link)
{
    return link->events;
}

void init_link_expect(struct init_link *link, uint64_t ms)
{
    if (link->control && ms == UNLIMITED)
        event_remove_timer(link->control);
    else if (link->control)
        loop_set_timer(link->control, ms);
}

int init_link_send(struct init_link *link, const struct report *report, int fd)
{
    int rc = link->control ? report_send(event_get_fd(link->control), report, &fd, 1) : -EPIPE;
    return rc == -ECONNRESET ? -EPIPE : rc;
}

bool init_link_take(struct init_link *link, enum report_kind kind)
{
    char head[sizeof(uint64_t) + sizeof kind]; /* fd_send() puts a mask first */
    return link->control &&
           recv(event_get_fd(link->control), head, sizeof head, MSG_PEEK) == sizeof head &&
           memcmp(head + sizeof(uint64_t), &kind, sizeof kind) == 0 && read_report(link);
}

void init_link_close(struct init_link *link, int pidfd)
{
    loop_close(&link->control);
    loop_drop(&link->gone);
    if (pidfd < 0)
        return;
    link->gone = loop_event(link->events, pidfd, EV_READ, on_gone, link);
    event_add(link->gone, NULL);
}

bool init_link_is_open(const struct init_link *link)
{
    return link->control != NULL;
}
