/* What has been read from a connection, and is not yet dealt with. */
#pragma once

#include "base/buf.h"

#include <event2/event.h>
#include <sys/types.h>

struct inbox;

/* `readable` is called while there is room for more. Otherwise `check` is, now and then, to look
 * for a hang-up: libevent's EV_CLOSED misses a reset, and then spins. */
struct inbox *inbox_new(struct event_base *events, int fd, event_callback_fn readable,
                        event_callback_fn check, void *context);
void inbox_free(struct inbox *inbox);

/* As recv(), but a failure is a negative errno. */
ssize_t inbox_receive(struct inbox *inbox);
struct bytes inbox_unread(const struct inbox *inbox);
void inbox_skip(struct inbox *inbox, size_t len);
/* Drops what was skipped, and chooses which of the two callbacks to wait for. */
void inbox_watch(struct inbox *inbox);
