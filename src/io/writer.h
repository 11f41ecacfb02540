/* Fills a sandbox's standard input as fast as it reads, without ever waiting for it. */
#pragma once

#include "base/buf.h"

#include <event2/event.h>

struct writer;

/* Takes `fd`, which does not block, and closes it at the end of the input. */
struct writer *writer_new(struct event_base *events, int fd);
/* The same for the outer end of a terminal, where the end of the input is typed, as Ctrl-D. */
struct writer *writer_for_terminal(struct event_base *events, int fd);
/* Accepts NULL. */
void writer_free(struct writer *writer);

/* Call one of these, once. What the other side does not take is dropped when it closes its end. */
/* Borrows `data` for the writer's life. */
void writer_pour(struct writer *writer, struct bytes data);
void writer_relay(struct writer *writer, int source_fd);
/* The negative errno with which input was lost through no doing of the reader's, or 0. */
int writer_failure(const struct writer *writer);
