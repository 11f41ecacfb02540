/* Where a session's output goes. The interpreter writes to the box's own streams. Each program gets
 * pipes of its own, so that what an earlier one left in the background can't mix into its output;
 * those are read on, since a full or closed pipe would stop or kill the writer. */
#pragma once

#include "run/driver.h"

struct output_pipes;

struct output_pipes *output_pipes_new(struct event_base *events, struct box *box);
/* Accepts NULL. */
void output_pipes_free(struct output_pipes *pipes);
/* For the box's holder to pass on its output. */
void output_pipes_take(struct output_pipes *pipes, enum stream stream, struct bytes data);

/* Gives `run` the interpreter's output, starting with what it has printed since its last step. */
void output_pipes_follow_interpreter(struct output_pipes *pipes, struct run *run);
/* Gives it a new pipe's. Returns the end to write to, or a negative errno. */
int output_pipes_add(struct output_pipes *pipes, struct run *run, enum stream stream);
/* For a reader that is behind. It holds until the next output_pipes_detach(). */
void output_pipes_pause(struct output_pipes *pipes, bool paused);
/* Passes on what is waiting, and then no more. What a program's pipes bring later is dropped. */
void output_pipes_detach(struct output_pipes *pipes);
