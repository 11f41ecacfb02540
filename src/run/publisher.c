#include "run/publisher.h"

#include "base/fd.h"
#include "io/joints.h"
#include "io/loop.h"
#include "io/tcp.h"

#include <sys/queue.h>
#include <sys/socket.h>

/* The init takes them one at a time, so the rest may as well wait in the listener's queue. */
#define ARRIVALS_MAX 8
#define ACCEPT_RETRY_MS 100

/* A connection that waits for its other half. */
struct arrival {
    LIST_ENTRY(arrival) link;
    struct publisher *publisher;
    int fd;
    struct errand *errand;
};

struct publisher {
    struct publisher_hooks hooks;
    uint16_t port;
    struct event *readable, *retry;
    struct joints *joints;
    LIST_HEAD(, arrival) arrivals;
    size_t arrival_count;
};

size_t publisher_count_open(const struct publisher *publisher)
{
    return publisher->arrival_count + joints_count(publisher->joints);
}

static void watch_listener(struct publisher *publisher)
{
    if (publisher->arrival_count < ARRIVALS_MAX &&
        publisher_count_open(publisher) < PUBLISHER_OPEN_MAX &&
        !evtimer_pending(publisher->retry, NULL))
        event_add(publisher->readable, NULL);
}

static void arrival_free(struct arrival *arrival)
{
    LIST_REMOVE(arrival, link);
    arrival->publisher->arrival_count--;
    if (arrival->fd >= 0)
        tcp_reset(&arrival->fd);
    free(arrival);
}

static void on_connected(void *context, int code, int *fds)
{
    struct arrival *arrival = context;
    struct publisher *publisher = arrival->publisher;
    if (code == 0)
        joints_add(publisher->joints, fd_take(&arrival->fd), fd_take(&fds[0]));
    arrival_free(arrival);
    watch_listener(publisher);
}

static void admit(struct publisher *publisher, int fd)
{
    struct arrival *arrival = mem_alloc(sizeof *arrival);
    *arrival = (struct arrival){.publisher = publisher, .fd = fd};
    LIST_INSERT_HEAD(&publisher->arrivals, arrival, link);
    publisher->arrival_count++;
    arrival->errand =
        publisher->hooks.connect(publisher->hooks.owner, publisher->port, on_connected, arrival);
    if (!arrival->errand)
        arrival_free(arrival);
}

static void on_readable(int listener, short what, void *context)
{
    (void)what;
    struct publisher *publisher = context;
    int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd >= 0)
        admit(publisher, fd);
    else if (errno != EAGAIN) /* it stays readable: look away for a moment instead of spinning */
        loop_set_timer(publisher->retry, ACCEPT_RETRY_MS);
    watch_listener(publisher);
}

static void on_retry(int fd, short what, void *publisher)
{
    (void)fd, (void)what;
    watch_listener(publisher);
}

static void on_moved(void *context)
{
    struct publisher *publisher = context;
    watch_listener(publisher);
    if (publisher->hooks.used)
        publisher->hooks.used(publisher->hooks.owner);
}

int publisher_new(struct event_base *events, int listener, uint16_t port,
                  const struct publisher_hooks *hooks, struct publisher **out, struct err *err)
{
    AUTO_FREE struct publisher *publisher = mem_alloc(sizeof *publisher);
    *publisher = (struct publisher){*hooks, port};
    int rc = joints_new(events, on_moved, publisher, &publisher->joints, err);
    if (rc < 0)
        return rc;
    publisher->readable = loop_event(events, listener, EV_READ, on_readable, publisher);
    publisher->retry = loop_timer(events, on_retry, publisher);
    watch_listener(publisher);
    *out = mem_take(&publisher);
    return 0;
}

void publisher_free(struct publisher *publisher)
{
    if (!publisher)
        return;
    for (struct arrival *arrival = LIST_FIRST(&publisher->arrivals), *next; arrival;
         arrival = next) {
        next = LIST_NEXT(arrival, link);
        errand_cancel(arrival->errand);
        arrival_free(arrival);
    }
    joints_free(publisher->joints);
    loop_drop(&publisher->readable);
    loop_drop(&publisher->retry);
    free(publisher);
}
