/* A background process's input and output: three pipes, or one terminal. Unless it is paused, its
 * output is always read, so that it never waits for a caller. */
#pragma once

#include "io/capture.h"
#include "io/log_buffer.h"
#include "sandbox/plan.h"
#include "sandbox/pty.h"

#include <event2/event.h>

/* What may wait for the process to read it. */
#define PROCESS_INPUT_MAX MIB

struct process_streams;

/* Neither may free the streams. */
struct process_streams_hooks {
    void (*output)(void *context, enum stream stream, struct bytes data);
    void (*changed)(void *context); /* there is more output, or more room for input */
    void *context;
};

struct process_streams *process_streams_new(struct event_base *events, uint64_t output_limit,
                                            struct process_streams_hooks hooks);
void process_streams_free(struct process_streams *streams);

/* One of these, once. Each fills `theirs` as a launch takes it, or returns a negative errno. */
int process_streams_open_pipes(struct process_streams *streams, const struct plan *plan,
                               int theirs[3]);
/* Takes what it needs of `ends`. */
int process_streams_open_terminal(struct process_streams *streams, int ends[PTY_ENDS],
                                  struct pty_size size, int theirs[3]);
/* The process has ended: takes in what it printed, and closes its input. What it has left running
 * may print on. */
void process_streams_finish(struct process_streams *streams);

/* Until it is finished. */
void process_streams_pause(struct process_streams *streams, bool paused);

const struct log_buffer *process_streams_log(const struct process_streams *streams,
                                             enum stream stream);
/* As outflow_add(). */
int process_streams_write(struct process_streams *streams, struct bytes data);
/* On a terminal, this types Ctrl-D. Fails as a write does. */
int process_streams_end_input(struct process_streams *streams);
/* -ENOTTY if there is no terminal. */
int process_streams_resize(struct process_streams *streams, struct pty_size size);
