#include "sandbox/init_link.h"

#include "base/fd.h"
#include "io/loop.h"

#include <poll.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/socket.h>

#define QUEUED_MAX 1024

struct queued {
    STAILQ_ENTRY(queued) next;
    struct report report;
    int socket;
};

struct init_link {
    struct event_base *events;
    const struct init_link_hooks *hooks;
    void *context;
    struct event *control; /* NULL once it is closed */
    struct event *gone;
    struct event *roomy; /* made for the first errand that has to wait */
    STAILQ_HEAD(, queued) queue;
    size_t queued;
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
    STAILQ_INIT(&link->queue);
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

/* A Unix socket counts as writable only while three quarters of it are free. */
static bool is_roomy(const struct init_link *link)
{
    return poll(&(struct pollfd){event_get_fd(link->control), POLLOUT}, 1, 0) == 1;
}

static void drop_first(struct init_link *link)
{
    AUTO_FREE struct queued *first = STAILQ_FIRST(&link->queue);
    STAILQ_REMOVE_HEAD(&link->queue, next);
    link->queued--;
    fd_close(&first->socket);
}

static void on_roomy(int fd, short what, void *context)
{
    (void)fd, (void)what;
    struct init_link *link = context;
    for (; link->queued && is_roomy(link); drop_first(link)) {
        const struct queued *first = STAILQ_FIRST(&link->queue);
        bool is_wanted = poll(&(struct pollfd){first->socket}, 1, 0) != 1;
        int rc = is_wanted ? init_link_send(link, &first->report, first->socket) : 0;
        if (rc < 0)
            report_send(first->socket, &(struct report){first->report.kind, rc}, NULL, 0);
    }
    if (link->queued)
        event_add(link->roomy, NULL);
}

int init_link_send_errand(struct init_link *link, const struct report *report, int *socket)
{
    if (!link->control || (!link->queued && is_roomy(link)))
        return init_link_send(link, report, *socket);
    if (!link->roomy)
        link->roomy =
            loop_event(link->events, event_get_fd(link->control), EV_WRITE, on_roomy, link);
    if (link->queued == QUEUED_MAX || event_add(link->roomy, NULL) < 0)
        return -EAGAIN;
    struct queued *last = mem_alloc(sizeof *last);
    *last = (struct queued){.report = *report, .socket = fd_take(socket)};
    STAILQ_INSERT_TAIL(&link->queue, last, next);
    link->queued++;
    return 0;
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
    while (link->queued)
        drop_first(link);
    loop_drop(&link->roomy);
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
