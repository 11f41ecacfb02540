/* One process that runs beside a session's steps. It is a run like any other, reviewed and
 * recorded, but it has no deadline, and its result is kept until somebody asks. */
#pragma once

#include "session/parts.h"
#include "session/process_streams.h"

struct background;

/* Borrowed for the call. */
struct background_order {
    const struct session_parts *parts;
    const struct request *request; /* a program, or a text for bash */
    struct pty_size terminal;      /* zero for pipes */
    struct session_reply reply;    /* gets background_describe() once it runs, or never will */
    /* It has printed, has read input, or has ended. This must do no more than note it. */
    void (*changed)(void *context);
    void *context;
};

int background_start(const struct background_order *order, struct background **out,
                     struct err *err);
/* For one that is settled. */
void background_free(struct background *process);

const char *background_id(const struct background *process);
/* False until its caller has been told that it started, and for ever if that was refused. */
bool background_is_known(const struct background *process);
/* Has it ended, with all its records written? */
bool background_is_settled(const struct background *process);
bool background_is_running(const struct background *process);
/* NULL until a moment after that. Borrowed. */
json_t *background_result(const struct background *process);
/* {process_id, command, tty, running}. The caller owns it. */
json_t *background_describe(const struct background *process);
struct process_streams *background_streams(const struct background *process);
/* To its process group, unless it has ended. */
void background_signal(struct background *process, int signal);
void background_kill_leader(struct background *process);
