/* Our ends of a box's standard input, output and error. */
#pragma once

#include "io/capture.h"
#include "sandbox/order.h"
#include "sandbox/pty.h"

#include <event2/event.h>

struct box_streams;

/* From the loop, `output` may free the streams; from a drain, it may only shut them. */
struct box_streams *box_streams_new(struct event_base *events,
                                    void (*output)(void *context, enum stream, struct bytes),
                                    void *context);
/* Puts the other ends in an order that has its plan. */
int box_streams_connect(struct box_streams *streams, struct order *order);
/* Before any input or output: takes both ends of a terminal, in place of the pipes. What it shows
 * counts as standard output. */
int box_streams_use_terminal(struct box_streams *streams, int ends[PTY_ENDS]);
/* Does nothing unless there is a terminal. */
void box_streams_resize(struct box_streams *streams, struct pty_size size);
void box_streams_shut(struct box_streams *streams);
void box_streams_free(struct box_streams *streams);

/* These bytes, borrowed until the streams are shut; or what `source_fd` gives, unless it is -1. */
void box_streams_give_input(struct box_streams *streams, struct bytes data, int source_fd);
/* As writer_failure(). */
int box_streams_input_failure(const struct box_streams *streams);
/* These are as pool/box.h describes them. */
void box_streams_read(struct box_streams *streams, bool reading);
void box_streams_drain(struct box_streams *streams);
