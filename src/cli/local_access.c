#include "cli/local_access.h"

#include "cli/console.h"
#include "io/loop.h"
#include "run/publisher.h"

#include <signal.h>

struct local_access {
    struct event_base *events;
    struct access *access;
    struct event *resized;
    struct event *quiet; /* pending while the connections that are left still move */
    struct publisher *publishers[PUBLISHED_MAX];
};

static void on_resized(int number, short what, void *context)
{
    (void)number, (void)what;
    const struct local_access *local = context;
    access_resize(local->access, console_size());
}

static struct errand *connect_run(void *owner, uint16_t port, errand_done *done, void *context)
{
    const struct local_access *local = owner;
    return access_connect(local->access, port, done, context);
}

static void on_used(void *owner)
{
    const struct local_access *local = owner;
    if (local->quiet)
        loop_set_timer(local->quiet, PUBLISHED_QUIET_MS);
}

int local_access_new(struct event_base *events, bool tty, const struct published *published,
                     struct local_access **out, struct err *err)
{
    struct local_access *local = *out = mem_alloc(sizeof *local);
    local->events = events;
    local->resized = loop_event(events, SIGWINCH, EV_SIGNAL | EV_PERSIST, on_resized, local);
    if (tty)
        event_add(local->resized, NULL);
    struct pty_size size = console_size();
    local->access = access_new(tty ? &size : NULL, NULL, NULL);
    const struct publisher_hooks hooks = {connect_run, on_used, local};
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < published->count; i++)
        rc = publisher_new(events, published->ports[i].listener, published->ports[i].port, &hooks,
                           &local->publishers[i], err);
    return rc;
}

struct access *local_access_get(const struct local_access *local)
{
    return local->access;
}

static bool has_connections(const struct local_access *local)
{
    for (size_t i = 0; i < PUBLISHED_MAX && local->publishers[i]; i++)
        if (publisher_count_open(local->publishers[i]))
            return true;
    return false;
}

static void on_quiet(int fd, short what, void *context)
{
    (void)fd, (void)what, (void)context;
}

void local_access_flush(struct local_access *local)
{
    local->quiet = loop_timer(local->events, on_quiet, NULL);
    on_used(local);
    while (has_connections(local) && evtimer_pending(local->quiet, NULL))
        event_base_loop(local->events, EVLOOP_ONCE);
}

void local_access_free(struct local_access **held)
{
    AUTO_FREE struct local_access *local = mem_take(held);
    if (!local)
        return;
    for (size_t i = 0; i < PUBLISHED_MAX; i++)
        publisher_free(local->publishers[i]);
    loop_drop(&local->resized);
    loop_drop(&local->quiet);
    access_free(local->access);
}
