/* A step's code, from when it is handed over until it has ended. There are two kinds: a cell of
 * Python in the session's interpreter, and a process that the supervisor starts. */
#pragma once

#include "io/writer.h"
#include "session/parts.h"

/* Borrowed until the execution is freed. */
struct execution_order {
    const struct session_parts *parts;
    struct run *run;
    const struct staging *staging;
    uint64_t number;
    struct run_end *end; /* for it to fill */
    /* Called once, from the loop. `group` is that of the processes that the code started, or 0. */
    void (*ended)(void *context, pid_t group);
    void *context;
};

struct execution_kind {
    /* NULL with errno set if it could not be handed over. */
    void *(*start)(const struct execution_order *order);
    /* Has it end soon. */
    void (*stop)(void *execution);
    void (*free)(void *execution);
};

/* Attaches the step's input to `stream`: its file, or else a pipe, which `*writer` then fills.
 * False with errno set on failure. */
bool execution_attach_input(const struct execution_order *order, struct frame_stream *stream,
                            struct writer **writer);
/* A `done` frame from a Python process: sets the step's status and CPU time, and stops its clock.
 */
void execution_take_done(const struct execution_order *order, const struct frame *frame);
/* The same, for a process that has been reaped. */
void execution_take_exit(const struct execution_order *order, const struct exit_notice *notice);
/* For a box that has ended. The run ends as that did, unless it had ended by itself; a limit or a
 * fault still shows. Returns its postscript, for the caller to free. */
char *execution_take_box_end(const struct session_parts *parts, struct run_end *end);
/* Tells the watchdog of the files that were staged for a request. */
void execution_charge_staged(const struct session_parts *parts, const struct request *request);
/* Gives the run the warnings that have waited for a result. */
void execution_pass_news(const struct session_parts *parts, struct run *run);
