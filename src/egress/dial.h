/* Resolves a destination once, checks the addresses, and connects to one of those. */
#pragma once

#include "egress/settings.h"
#include "egress/verdict.h"

#include <event2/event.h>

/* What all dials share. It lasts as long as the process. */
struct dialer;
struct dial;

/* Learns the host's addresses and its resolver's settings, so it comes before confinement. It
 * borrows `settings`. */
int dialer_new(struct event_base *events, const struct settings *settings, struct dialer **out,
               struct err *err);

/* `fd` is the callee's, and negative unless the verdict is VERDICT_ALLOWED. `address` is the one
 * that decided it, or NULL. */
typedef void dial_done(void *context, enum verdict verdict, int fd, const struct ip *address);

/* `done` is called once, never from within this call. Free the dial in it, or earlier to cancel. */
struct dial *dial_start(const struct dialer *dialer, const struct target *target, dial_done *done,
                        void *context);
/* Accepts NULL. */
void dial_free(struct dial *dial);
