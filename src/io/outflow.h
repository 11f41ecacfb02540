/* Input for a sandbox that comes piece by piece, and waits here until it is read. */
#pragma once

#include "base/buf.h"

#include <event2/event.h>

struct outflow;

/* Takes `fd`, which does not block. `moved`, which may be NULL, hears when less is waiting, and
 * must not free it. */
struct outflow *outflow_new(struct event_base *events, int fd, size_t max,
                            void (*moved)(void *context), void *context);
/* Accepts NULL. */
void outflow_free(struct outflow *outflow);

/* All of it or none: -EAGAIN while that would make more than `max` wait, and -EPIPE once either
 * side has closed. */
int outflow_add(struct outflow *outflow, struct bytes data);
/* Closes the descriptor, after what is waiting. */
void outflow_close(struct outflow *outflow);
