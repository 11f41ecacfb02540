/* A sandbox that lasts for many steps, and can go back to an earlier state.
 *
 * A step is an engine_submit() with `request.session` set, `policy` from session_policy() and the
 * session's tenant. It fails with -ENOTDIR if `cwd` is no folder. Its result also has session_id,
 * state_lost and rolled_back.
 *
 * A session may expire whenever the event loop turns, so keep its id, not the pointer. One thing
 * happens in it at a time: a step, a checkpoint or a rollback. The others get -EBUSY meanwhile. */
#pragma once

#include "engine/engine.h"

#define SESSION_FILE_MAX (100 * MIB)
#define SESSION_LISTING_MAX 10000
/* The marks that a session keeps. One more drops the oldest, with a warning. */
#define SESSION_MARKS_MAX 8

#define SESSION_DEFAULT_MAX 16
#define SESSION_DEFAULT_IDLE_MS (30 * 60 * 1000)
#define SESSION_DEFAULT_AGE_MS (24 * 60 * 60 * 1000)

/* Borrowed for the call. A bound of 0 takes the default; UNLIMITED lifts it. */
struct session_options {
    struct policy *policy;
    const char *tenant;    /* NULL for a local caller */
    const char *agent_id;  /* for steps that name none; may be NULL */
    const char *caller;    /* as in a request */
    const char *id_prefix; /* names this replica, so that a request can be routed; may be NULL */
    struct strlist env;    /* NAME=VALUE, over the policy's */
    uint64_t max_sessions; /* for this tenant */
    uint64_t idle_ms;
    uint64_t age_ms;
    const struct strlist *inherited; /* as in a request */
};

/* The answer to a call that takes time. If the call returned 0, `done` is called exactly once,
 * never from within the call, and even if the session is closed first (-ECANCELED). On success
 * `code` is 0 and `answer` is borrowed; otherwise `code` is a negative errno, explained by `err`.
 */
struct session_reply {
    void (*done)(void *context, int code, json_t *answer, const struct err *err);
    void *context;
};

/* Answers as session_describe() does. Fails as engine_submit() does, with -EAGAIN when the
 * tenant has as many sessions as it may, or with -EPERM if the policy allows no Python. */
int session_open(struct engine *engine, const struct session_options *options,
                 struct session_reply reply, struct err *err);
/* NULL if there is no such session, or it is another tenant's. */
struct session *session_find(struct engine *engine, const char *tenant, const char *id);
/* Kills all that is in it. A step in flight ends as `cancelled`, on a later turn of the loop. */
void session_close(struct session *session);
/* Closes all of a tenant's sessions, as when the tenant is removed. */
void session_close_tenant(struct engine *engine, const char *tenant);

const char *session_id(const struct session *session);
struct policy *session_policy(const struct session *session);
/* {session_id, isolation, busy, steps, marks}. The caller owns it. */
json_t *session_describe(const struct session *session);

/* Answers {mark, warnings}. A mark is a string; `warnings` says what a rollback won't undo.
 * -ENOSPC if the limits leave no room for it. */
int session_checkpoint(struct session *session, struct session_reply reply, struct err *err);
/* Answers {warnings}. -ENOENT if there is no such mark. All marks stay usable. */
int session_rollback(struct session *session, const char *mark, struct session_reply reply,
                     struct err *err);

/* Frees what a mark holds. Does nothing if there is no such mark, or the session is busy. */
void session_drop_mark(struct session *session, const char *name);

/* Files. A path is relative to the workspace, or absolute as the code sees the workspace. No link
 * is followed. These work during a step too. Errors:
 *   -EINVAL  the path leaves the workspace, passes through a link, or is the wrong kind of file
 *   -ENOENT  there is no such file
 *   -EACCES  its mode, or the policy, forbids it
 *   -E2BIG   past SESSION_FILE_MAX or limits.file_size
 *   -ENOSPC  past limits.disk */

/* Returns a descriptor of a regular file, for the caller to close. The code may change the file at
 * any time: read at most `*size` bytes, expect fewer, and don't map it. */
int session_open_file(struct session *session, const char *path, uint64_t *size, struct err *err);
/* Creates or replaces a file, and makes the folders above it. On failure the old file stays. */
int session_write_file(struct session *session, const char *path, struct bytes content,
                       struct err *err);
/* The same in pieces. An upload may outlive its session. `size` is UNLIMITED if it is not known. */
struct session_upload;
int session_upload_begin(struct session *session, const char *path, uint64_t size,
                         struct session_upload **out, struct err *err);
int session_upload_add(struct session_upload *upload, struct bytes data, struct err *err);
/* Each frees the upload. */
int session_upload_finish(struct session_upload *upload, struct err *err);
void session_upload_abort(struct session_upload *upload);

/* {files: [{path, size, type}], truncated}: all that lies beneath the folder `path` (NULL or "":
 * the workspace), sorted. Paths are relative to the workspace; types are "file", "directory",
 * "link" and "other". The caller owns it. */
int session_list_files(struct session *session, const char *path, json_t **out, struct err *err);
