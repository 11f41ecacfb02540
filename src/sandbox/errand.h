/* Has a sandbox's init fetch a descriptor from inside. Each answer comes on a socket of its own, so
 * an errand may outlive its sandbox, and none of the run's code has a hand in it. */
#pragma once

#include "sandbox/init_link.h"
#include "sandbox/pty.h"

struct errand;

/* Called once, never from within the call that starts the errand, which is gone by then. `code` is
 * 0 or a negative errno: -EPIPE if the sandbox has ended. What it leaves of `fds` is closed. */
typedef void errand_done(void *context, int code, int *fds);

/* Both are for a sandbox that is ready. */
/* Gives the two ends of pty_open(). */
struct errand *errand_open_pty(struct init_link *link, errand_done *done, void *context);
/* Gives a socket, which does not block, to what listens on the run's own loopback at that port, or
 * -ECONNREFUSED. While the listener's queue is full, the socket may still be connecting. */
struct errand *errand_connect(struct init_link *link, uint16_t port, errand_done *done,
                              void *context);
/* Accepts NULL. */
void errand_cancel(struct errand *errand);
