/* The other side of session/session.h: for session/sessions.h, which keeps them, and the engine. */
#pragma once

#include "session/parts.h"
#include "session/session.h"
#include "session/shells.h"
#include "snapshot/snapshot.h"

enum session_end {
    SESSION_CLOSED,
    SESSION_IDLE,
    SESSION_TOO_OLD,
    SESSION_TENANT_REMOVED,
    SESSION_SHUTDOWN,
    SESSION_LIMIT,
    SESSION_KILLED,
    SESSION_BROKEN,
    SESSION_FAILED, /* its sandbox could not keep a wall standing */
    SESSION_PAUSED,
    SESSION_NOT_RESTORED,
};

struct session_start {
    /* With all before `gate` set. The session takes over its box and its hold on the pool, and
     * borrows its strings. */
    struct session_parts parts;
    uint64_t idle_ms;
    uint64_t age_ms;
    /* It is about to be freed, having ended as `why` says. */
    void (*gone)(void *context, enum session_end how, const char *why);
    /* For one that pauses when it is idle: the time has come. It goes on meanwhile. */
    void (*idle)(void *context);
    void *context;
};

struct session *session_new(const struct session_start *start);
void session_end(struct session *session, enum session_end how);
/* For an operation's own entrance, such as those of session/files.h. */
const struct session_parts *session_parts(const struct session *session);
/* NULL while it is open. */
const char *session_why_ended(const struct session *session);
/* As engine_submit(). The result also has session_id, state_lost and rolled_back. */
int session_submit(struct session *session, const struct request *request,
                   const struct run_hooks *hooks, struct run **out, struct err *err);
/* Has it been idle for its time, and not been used since? */
bool session_is_overdue(const struct session *session);
bool session_was_paused(const struct session *session);

/* For session/keeping. */

struct shells *session_shells(const struct session *session);
uint64_t session_count_steps(const struct session *session);
/* Could its interpreter hold anything? */
bool session_has_run_code(const struct session *session);
/* Takes over the counts and the shells of the session that it has been restored from. */
void session_go_on_from(struct session *session, const struct snapshot_description *about);
/* Holds a snapshot, or none, until the session's next step, command or rollback. */
void session_keep_snapshot(struct session *session, struct snapshot *snapshot);
struct snapshot *session_kept_snapshot(const struct session *session);
