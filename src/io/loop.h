/* Events on the one loop. It holds every deadline, so whatever runs on it does only bounded work;
 * the rest goes to io/workers.h. */
#pragma once

#include <event2/event.h>
#include <stdint.h>

/* Aborts if there is no memory. */
struct event *loop_event(struct event_base *events, int fd, short what, event_callback_fn callback,
                         void *context);
/* An event with no descriptor, for loop_set_timer() and loop_wake(). */
struct event *loop_timer(struct event_base *events, event_callback_fn callback, void *context);
void loop_set_timer(struct event *event, uint64_t ms);
/* Has its callback called on this turn of the loop, once the current one has returned. */
void loop_wake(struct event *event);
/* Frees and clears an event, or does nothing. */
void loop_drop(struct event **event);
/* The same, and closes its descriptor. */
void loop_close(struct event **event);
