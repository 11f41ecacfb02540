/* A session's own state, for the files that implement it.
 *
 * Inside the sandbox are a supervisor, which runs none of the session's code, a worker, which is
 * the interpreter, and a paused fork for each mark (src/guest/supervisor.py and worker.py). Each
 * has a link to us. Hooks only note what happened and call session_wake(); a task then moves
 * through its stages, each of which waits for one thing, and none for ever. */
#pragma once

#include "io/frame_stream.h"
#include "run/run.h"
#include "session/session.h"

#include <sys/types.h>

/* The worker, or a paused fork of one. All that it says may be a lie, at its own session's cost. */
struct peer {
    struct session *session;
    struct link *link;
    pid_t pid;        /* as the sandbox sees it; 0 until it has announced itself */
    bool unreachable; /* its link is broken, or it has ended */
    bool garbled;
    int status;       /* its wait status, or -1 until the supervisor has reaped it */
    struct buf facts; /* the pairs of a fork's `paused` frame */
};

struct mark {
    char name[24];
    struct peer *fork; /* NULL for an atomic step that is not Python */
};

struct session;

/* Called with `first` once, and again after each event. Returns true when it is over. */
typedef bool stage_function(struct session *session, bool first);

struct task {
    stage_function *const *stage; /* NULL when the session is idle; the list ends with NULL */
    bool stage_begun;
    unsigned alarms; /* how often the stage's timer has fired */

    struct run *run;            /* a step's */
    struct session_reply reply; /* any other task's */
    int code;                   /* why it can't go on */
    struct err err;
    struct strlist warnings;

    bool answered;       /* the supervisor has answered this stage's request, */
    struct buf answer;   /* with this frame */
    struct mark fresh;   /* a checkpoint in the making, or an atomic step's */
    struct mark *target; /* what to roll back to */
    bool running;        /* the step's code has been handed over, and has not ended */
    bool ran;
    bool paused; /* its reader is behind */
    bool rolled_back;
    pid_t program;    /* a step that does not use the worker */
    pid_t group;      /* of the processes that the step started */
    unsigned signals; /* sent to stop it */
    bool killed;
    bool late; /* it ended unstopped, and a cancel no longer counts */
    struct writer *input;
    char *script; /* its path, if the step has a file name */
    char *script_folder;
    struct peer *runner; /* the process of a Python script */
};

struct session {
    TAILQ_ENTRY(session) entry;
    struct engine *engine;
    char *id;
    char *tenant;
    char *agent_id;
    char *caller;
    struct policy *policy;
    struct strlist env;
    struct strlist inherited;
    bool inherits;
    uint64_t idle_ms;
    uint64_t ends_ms;
    uint64_t steps;

    struct pool *pool;
    struct sandbox *sandbox;
    struct link *supervisor; /* NULL until the session is open */
    struct peer *worker;
    bool state_lost; /* and no step has reported it yet */
    bool closed;
    struct mark marks[SESSION_MARKS_MAX];
    size_t mark_count;
    uint64_t marks_made;
    bool keeps_step_files;     /* the last atomic step's copies, for the next to share */
    struct capture backlog[2]; /* what the interpreter printed between steps */
    TAILQ_HEAD(, tap) taps;

    struct task task;
    struct event *wake;
    struct event *alarm;
    struct event *expiry;
};

/* session.c */

/* Has the task looked at again, on this turn of the loop but outside any hook. */
void session_wake(struct session *session);
/* -EBUSY if there is a task already. */
int session_check_idle(const struct session *session, struct err *err);
void session_begin(struct session *session, stage_function *const *stages);
/* Restarts the count of idle time. */
void session_touch(struct session *session);
/* Answers a task that is not a step, with `answer` unless it has failed. Takes `answer`. */
void session_answer(struct session *session, json_t *answer);
void session_clear_task(struct session *session);

/* session_peers.c */

/* Makes `fd` the supervisor's link. */
void supervisor_connect(struct session *session, int fd);
/* Sends a frame with one number, or two, that has no answer. */
void supervisor_tell(struct session *session, const char *type, pid_t pid, int signal);
void supervisor_drop(struct session *session, const char *mark);
/* For a stage that has sent a request. Ends the sandbox if no answer comes. */
bool supervisor_await(struct session *session, bool first);
struct frame supervisor_answer(const struct session *session);
/* A process that the frame which is being made on `parent` asks for. NULL if we are out of
 * descriptors. */
struct peer *peer_order(struct session *session, struct link *parent);
/* Hanging up makes it exit. Accepts NULL. */
void peer_free(struct peer *peer);
/* For a stage: has it announced itself, or will it never? */
bool peer_await(struct peer *peer, bool first);
bool peer_is_usable(const struct peer *peer);
void worker_order(struct session *session);
/* Stages. The first two drop the worker, and the last sees that there is one. */
bool worker_end(struct session *session, bool first);
bool worker_end_if_lost(struct session *session, bool first);
bool worker_ensure(struct session *session, bool first);

/* session_undo.c: stages. The first two fill `fresh`, and the others return to `target`. */

bool undo_fork(struct session *session, bool first);
bool undo_save_files(struct session *session, bool first);
bool undo_end_worker(struct session *session, bool first);
bool undo_restore_files(struct session *session, bool first);
bool undo_resume(struct session *session, bool first);

/* session_step.c */

/* Python that has a file name runs as a script does, in a process of its own. */
bool step_uses_worker(const struct run *run);
void step_take_frame(const struct peer *peer, const struct frame *frame);
/* Ends the step, as the sandbox has ended. */
void step_abandon(struct session *session);

/* session_taps.c: the output pipes of steps that are not Python. */

/* Returns the end to write to, or a negative errno. */
int taps_add(struct session *session, enum stream stream);
/* A pipe that the sandbox can open again by a name such as /dev/stderr. `ours` does not block. */
int taps_make_pipe(const struct session *session, int ends[2], int ours);
void taps_pause(struct session *session, bool paused);
/* Passes on what is waiting. What background processes write from now on is dropped. */
void taps_detach(struct session *session);
void taps_free(struct session *session);
