/* Writes to a sandbox's pipe or socket as fast as it reads, without ever waiting for it. */
#pragma once

#include "engine/state.h"

struct writer;

/* With `owned`, `fd` is closed with the feed. */
struct writer *writer_new(struct engine *engine, int fd, bool owned);
void writer_free(struct writer *feed);
/* What the other side does not take is dropped once it has closed its end. Returns any
 * other failure so far. */
int writer_add(struct writer *feed, struct bytes data);
/* Passes on all that `source_fd` gives. */
void writer_relay(struct writer *feed, int source_fd);
/* Closes `fd` once everything is written. */
void writer_finish(struct writer *feed);
