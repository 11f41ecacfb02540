/* The first process of a session, from the engine's side. It runs none of the session's code: it
 * validates, starts programs, reaps and signals. src/guest/supervisor.py is the other
 * side. Each question has an id that its answer repeats, so any number can be open. */
#pragma once

#include "pool/box.h"

#include <sys/queue.h>

struct supervisor;

/* Called once. `answer` is NULL if the box has ended, and only then may this come within the call.
 */
struct supervisor_reply {
    void (*answered)(void *context, const struct frame *answer);
    void *context;
};

/* A process that the supervisor has reaped. With a `pid` of 0, the whole box has ended. */
struct exit_notice {
    pid_t pid;
    int status;
    uint64_t at_us;
    uint64_t peak_bytes;
    uint64_t cpu_us; /* with that of the children it waited for */
};

/* Hears of every exit, and must do no more than note it. */
struct exit_watch {
    void (*exited)(void *context, const struct exit_notice *notice);
    void *context;
    LIST_ENTRY(exit_watch) link;
};

struct supervisor *supervisor_new(struct event_base *events, struct box *box);
/* No question may be open. Accepts NULL. */
void supervisor_free(struct supervisor *supervisor);
/* For the box's holder to pass on its frames, and its end. */
void supervisor_take_frame(struct supervisor *supervisor, const struct frame *frame);
void supervisor_take_end(struct supervisor *supervisor);
bool supervisor_is_gone(const struct supervisor *supervisor);

/* Its stream, on which to begin a frame, and to send one that has no answer. */
struct frame_stream *supervisor_stream(const struct supervisor *supervisor);
/* Sends the frame that is being made as a question. If no answer comes in time, the box is ended.
 */
void supervisor_ask(struct supervisor *supervisor, struct buf *frame,
                    struct supervisor_reply reply);
/* A frame that names a process or a process group, and perhaps a signal. */
void supervisor_tell(struct supervisor *supervisor, const char *type, pid_t pid, int signal);
/* To those processes alone, and not their groups. The answer comes once all have it. */
void supervisor_signal_each(struct supervisor *supervisor, const pid_t *pids, size_t count,
                            int signal, struct supervisor_reply reply);
/* Its answer has `processes`: how many groups that steps, shells and starts made still live. */
void supervisor_count_groups(struct supervisor *supervisor, struct supervisor_reply reply);
/* For a process that ought to be dead by now. */
void supervisor_end_box(struct supervisor *supervisor);

void supervisor_watch(struct supervisor *supervisor, struct exit_watch *watch);
void supervisor_unwatch(struct exit_watch *watch);
/* The `pid` of a frame from inside, or 0 if that is none. */
pid_t supervisor_pid_in(const struct frame *frame);
