/* Has the supervisor start the programs that run beside the steps. They go one at a time, since its
 * stream holds only a few descriptors on their way. */
#pragma once

#include "run/ending.h"
#include "session/supervisor.h"

struct launcher;

/* Borrowed until `launched`, but for the descriptors, which are taken. */
struct launch {
    const struct strlist *argv;
    const struct strlist *env; /* over the session's */
    const char *cwd;           /* relative to the workspace; may be NULL */
    int streams[3];            /* for a terminal, the first alone, and the others are -1 */
    /* Called once, perhaps within the call. With no pid and no errno, the box has ended. */
    void (*launched)(void *context, pid_t pid, int exec_errno);
    void *context;
    STAILQ_ENTRY(launch) link;
};

struct launcher *launcher_new(struct supervisor *supervisor, const struct box *box);
/* None may be waiting. */
void launcher_free(struct launcher *launcher);
void launcher_start(struct launcher *launcher, struct launch *launch);

/* Ends a run as a shell would, whose program could not be executed. */
void launcher_note_failure(struct run_end *end, int exec_errno);
