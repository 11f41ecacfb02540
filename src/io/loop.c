#include "io/loop.h"

#include "base/clock.h"
#include "base/fd.h"

struct event *loop_event(struct event_base *events, int fd, short what, event_callback_fn callback,
                         void *context)
{
    struct event *event = event_new(events, fd, what, callback, context);
    if (!event)
        abort();
    return event;
}

struct event *loop_timer(struct event_base *events, event_callback_fn callback, void *context)
{
    return loop_event(events, -1, 0, callback, context);
}

void loop_set_timer(struct event *event, uint64_t ms)
{
    struct timeval interval = clock_interval(ms);
    event_add(event, &interval);
}

void loop_wake(struct event *event)
{
    event_active(event, EV_WRITE, 0);
}

void loop_drop(struct event **event)
{
    if (*event)
        event_free(mem_take(event));
}

void loop_close(struct event **event)
{
    int fd = *event ? event_get_fd(*event) : -1;
    loop_drop(event);
    fd_close(&fd);
}
