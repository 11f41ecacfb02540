/* --tty and --publish, for a run on our own engine. */
#pragma once

#include "cli/published.h"
#include "run/access.h"

struct local_access;

#define AUTO_LOCAL_ACCESS CLEANUP(local_access_free) struct local_access *

/* Borrows the listeners. */
int local_access_new(struct event_base *events, bool tty, const struct published *published,
                     struct local_access **out, struct err *err);
/* For the request. */
struct access *local_access_get(const struct local_access *local);
/* Once the run has ended: turns the loop while its last answers are still on their way. */
void local_access_flush(struct local_access *local);
/* Frees and clears, or does nothing. */
void local_access_free(struct local_access **held);
