/* Pairs of TCP sockets, each joined so that what one receives the other sends. The end of either
 * direction is passed on, and so is a reset. */
#pragma once

#include "base/err.h"

#include <event2/event.h>

struct joints;

/* `moved` is called whenever bytes have moved or a pair has ended. It must not free the set. */
int joints_new(struct event_base *events, void (*moved)(void *context), void *context,
               struct joints **out, struct err *err);
/* Resets the sockets that have yet to be sent their end. Accepts NULL. */
void joints_free(struct joints *joints);
/* Takes both, which do not block. SIGPIPE must be ignored. */
void joints_add(struct joints *joints, int one, int other);
size_t joints_count(const struct joints *joints);
