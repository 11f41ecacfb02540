#include "pool/keeper_link.h"

#include "base/fd.h"
#include "io/loop.h"
#include "sandbox/keeper.h"
#include "sandbox/litter.h"
#include "sandbox/process.h"

#include <errno.h>
#include <poll.h>
#include <sys/queue.h>
#include <sys/wait.h>
#include <unistd.h>

#define CLEAN_UP_TRIES 50
#define CLEAN_UP_WAIT_MS 10

struct waiting_order {
    STAILQ_ENTRY(waiting_order) link;
    struct order order;
};

struct keeper_link {
    struct event_base *events;
    struct workers *workers;
    int fd;
    pid_t pid; /* 0 once it is reaped */
    const struct plan *zone;
    struct event *ended;
    struct event *writable;
    STAILQ_HEAD(, waiting_order) waiting;
    void (*gone)(void *context);
    void *context;
};

int keeper_link_start(struct event_base *events, struct workers *workers, struct keeper_link **out,
                      struct err *err)
{
    AUTO_FREE struct keeper_link *link = mem_alloc(sizeof *link);
    *link =
        (struct keeper_link){events, workers, .waiting = STAILQ_HEAD_INITIALIZER(link->waiting)};
    int rc = keeper_start(&link->fd, &link->pid, err);
    if (rc == 0)
        *out = mem_take(&link);
    return rc;
}

/* True if it did not end in its own way, and so has not cleaned up. */
static bool reap(struct keeper_link *link)
{
    int status = 0;
    TEMP_FAILURE_RETRY(waitpid(link->pid, &status, 0));
    link->pid = 0;
    return status != 0 && link->zone;
}

static void remove_litter(void *context)
{
    const struct keeper_link *link = context;
    for (int tries = 0; !litter_remove(link->zone) && tries < CLEAN_UP_TRIES; tries++)
        poll(NULL, 0, CLEAN_UP_WAIT_MS);
}

static void tell_gone(void *context)
{
    const struct keeper_link *link = context;
    link->gone(link->context);
}

static void on_ended(int fd, short what, void *context)
{
    (void)fd, (void)what;
    struct keeper_link *link = context;
    loop_close(&link->ended);
    keeper_link_hang_up(link);
    if (reap(link))
        workers_add(link->workers, (struct chore){remove_litter, tell_gone, link});
    else
        tell_gone(link);
}

static void drop_first(struct keeper_link *link)
{
    AUTO_FREE struct waiting_order *first = STAILQ_FIRST(&link->waiting);
    STAILQ_REMOVE_HEAD(&link->waiting, link);
    order_free(&first->order);
}

static void on_writable(int fd, short what, void *context)
{
    (void)what;
    struct keeper_link *link = context;
    for (const struct waiting_order *first; (first = STAILQ_FIRST(&link->waiting));
         drop_first(link)) {
        struct err err;
        int rc = order_send(fd, &first->order, &err);
        if (rc == -EAGAIN) {
            event_add(link->writable, NULL);
            return;
        }
        if (rc < 0)
            report_failure(first->order.fds[FD_CONTROL], rc, &err);
    }
}

int keeper_link_brief(struct keeper_link *link, const struct plan *zone, void (*gone)(void *),
                      void *context, struct err *err)
{
    AUTO_FD process = process_open(link->pid);
    if (process < 0 || fd_set_nonblocking(link->fd) < 0)
        return err_sys(err, "watch a helper process");
    int rc = keeper_brief(link->fd, zone, err);
    if (rc < 0)
        return rc;
    link->zone = zone;
    link->gone = gone;
    link->context = context;
    link->writable = loop_event(link->events, link->fd, EV_WRITE, on_writable, link);
    link->ended = loop_event(link->events, fd_take(&process), EV_READ, on_ended, link);
    event_add(link->ended, NULL);
    return 0;
}

int keeper_link_send(struct keeper_link *link, struct order *order, struct err *err)
{
    if (link->fd < 0)
        return err_set(err, -EPIPE, "a helper process has ended");
    int rc = STAILQ_EMPTY(&link->waiting) ? order_send(link->fd, order, err) : -EAGAIN;
    if (rc != -EAGAIN)
        return rc;
    struct waiting_order *waiting = mem_alloc(sizeof *waiting);
    waiting->order = *order;
    *order = order_new(order->kind);
    STAILQ_INSERT_TAIL(&link->waiting, waiting, link);
    event_add(link->writable, NULL);
    return 0;
}

bool keeper_link_is_closed(const struct keeper_link *link)
{
    return link->fd < 0;
}

bool keeper_link_is_broken(const struct keeper_link *link)
{
    /* It never speaks, so any news is its going. */
    return link->fd < 0 || poll(&(struct pollfd){link->fd, POLLIN}, 1, 0) == 1;
}

void keeper_link_hang_up(struct keeper_link *link)
{
    loop_drop(&link->writable);
    fd_close(&link->fd);
    while (!STAILQ_EMPTY(&link->waiting))
        drop_first(link);
}

void keeper_link_free(struct keeper_link *link, bool may_leave)
{
    if (!link)
        return;
    keeper_link_hang_up(link);
    loop_close(&link->ended);
    if (link->pid && !may_leave && reap(link))
        remove_litter(link);
    free(link);
}
