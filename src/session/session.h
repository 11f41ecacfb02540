/* A sandbox that lasts for many steps, and can go back to an earlier state.
 *
 * Inside are a supervisor, which runs none of the session's code, an interpreter, and a paused fork
 * for each mark. A session may end whenever the loop turns, so keep its id, not the pointer.
 *
 * One step, checkpoint or rollback goes on at a time, and the others get ERR_BUSY meanwhile. Files,
 * processes and lasting shells can be used at any time. A call that the session's end cuts short
 * gets ERR_NOT_FOUND, with the reason. */
#pragma once

#include "sandbox/errand.h"
#include "session/options.h"
#include "session/processes.h"
#include "session/reply.h"

struct session;

const char *session_id(const struct session *session);
struct policy *session_policy(const struct session *session);
/* What it was opened with: an object that must not be changed, and lasts as long as the session. */
json_t *session_metadata(const struct session *session);
/* As in its options. The second copies one that is within SESSION_ATTACHMENT_MAX. */
const char *session_attachment(const struct session *session);
int session_attach(struct session *session, const char *attachment, struct err *err);
/* {session_id, state, metadata, isolation, busy, steps, marks}. The caller owns it. */
json_t *session_describe(const struct session *session);
/* Kills all that is in it. A step in flight ends as `cancelled`, on a later turn of the loop. */
void session_close(struct session *session);

/* It lasts as long as the session. */
struct processes *session_processes(const struct session *session);
/* Likewise. */
/* As processes_start(). */
int session_start_process(struct session *session, const struct request *request,
                          struct pty_size terminal, struct session_reply reply, struct err *err);
struct kernels *session_kernels(struct session *session);
/* Kills that lasting shell and its jobs, if there is one. ERR_BUSY while it has a command. */
int session_close_shell(struct session *session, const char *name, struct err *err);

/* Answers {mark, warnings}. A mark is a string; `warnings` says what a rollback won't undo. */
int session_checkpoint(struct session *session, struct session_reply reply, struct err *err);
/* Answers {warnings}. ERR_NOT_FOUND if there is no such mark. All marks stay usable. */
int session_rollback(struct session *session, const char *mark, struct session_reply reply,
                     struct err *err);
/* Frees what a mark holds. Does nothing if there is no such mark, or the session is busy. */
void session_drop_mark(struct session *session, const char *name);

/* As errand_connect(). Neither it nor its connection keeps the session from ending. */
struct errand *session_connect(struct session *session, uint16_t port, errand_done *done,
                               void *context);
/* Restarts the count of idle time, for a connection that is in use. */
void session_note_use(struct session *session);
