/* The one entrance. Every request comes through here, so none can skip the policy or the audit log.
 *
 * The engine lives on its caller's event loop. A failure's meaning is its `err->kind`; the number
 * that a function returns only says that it failed. */
#pragma once

#include "base/codec.h"
#include "engine/change_calls.h"
#include "engine/paused_store.h"
#include "engine/snapshot_calls.h"
#include "run/run.h"
#include "session/keeping/forking.h"
#include "session/session.h"

#include <event2/event.h>

struct engine;

struct engine_options {
    bool warm;           /* keep templates and spares; a one-shot command has no use for them */
    unsigned max_spares; /* ready sandboxes for each policy in use; 0 takes the default */
    uint64_t idle_ms;    /* spares and templates unused for this long go; 0 takes the default */
    /* Told of trouble that no result shows, such as a template that failed; NULL prints it. */
    void (*warn)(void *context, const char *text);
    void *context;
    unsigned max_tasks; /* that the host allows, of which spares get a share; 0 is no limit */
};

/* Helper processes are this same binary. main() calls this first; it returns only if we are not
 * one of them. */
void engine_helper_dispatch(int argc, char **argv);

int engine_new(struct event_base *events, const struct engine_options *options, struct engine **out,
               struct err *err);
/* Ends every run as `cancelled`, and every session, and turns the loop until all are answered. A
 * warm engine waits until nothing of any sandbox is left; a one-shot one may leave the last moments
 * of that to its keeper. */
void engine_free(struct engine *engine);

/* Starts a request; with `request->session`, as a step of that. If this fails, no hook is called.
 * Here or in the `failed` hook, nothing ran:
 *   ERR_INVALID    a wrong call: language, path, interpreter, work directory
 *   ERR_TOO_LARGE  code or files past their maximum
 *   ERR_NOT_FOUND  a step's `cwd`
 *   ERR_BUSY       the session is in another step, or the policy grants a folder that others use
 *   ERR_INTERNAL   a required layer can't hold, or the audit sink can't be written
 *   ERR_SHORTAGE, ERR_STOPPING */
int engine_submit(struct engine *engine, const struct request *request,
                  const struct run_hooks *hooks, struct run **out, struct err *err);

/* Starts a process in `request->session`, beside its steps: a program, or `code` for bash. Of the
 * rest it takes `env`, `cwd`, `agent_id` and `tags`. `terminal` is zero for pipes. Answers as
 * processes_start() does. */
int engine_start_process(struct engine *engine, const struct request *request,
                         struct pty_size terminal, struct session_reply reply, struct err *err);

/* Answers as session_describe() does. Fails as engine_submit() does, or with ERR_QUOTA when the
 * tenant has as many sessions as it may. */
int engine_open_session(struct engine *engine, const struct session_options *options,
                        struct session_reply reply, struct err *err);
/* NULL if there is no such session, if it is another tenant's, or if it has ended, for a reason
 * that `err` then gives. One that is paused has to be resumed first: see engine_session_call(). */
struct session *engine_find_session(struct engine *engine, const char *tenant, const char *id,
                                    struct err *err);
/* For a tenant that has been removed. */
void engine_end_sessions(struct engine *engine, const char *tenant);

/* If one of these four returns 0, its reply comes as its own header says. */
int engine_fork_session(struct engine *engine, const struct forking_order *order,
                        struct session_reply reply, struct err *err);
int engine_take_snapshot(struct engine *engine, struct session *session, const char *name,
                         struct session_reply reply, struct err *err);
int engine_snapshot_call(struct engine *engine, const struct snapshot_request *request,
                         struct session_reply reply, struct err *err);
/* Describes, resumes, pauses, closes or lists sessions, whether they run or are paused. */
int engine_session_call(struct engine *engine, const struct paused_request *request,
                        struct session_reply reply, struct err *err);
/* Cancels each session's steps, and pauses it. Call it again until it says that all is done. */
bool engine_pause_sessions(struct engine *engine);

/* Lists, diffs, applies or discards kept changes. If this returns 0, the reply comes as
 * change_calls_start() says. ERR_BUSY is for conflicts, and for a file that is still changing. */
int engine_changes(struct engine *engine, const struct change_request *request,
                   struct session_reply reply, struct err *err);

/* Checks that the policy can run here, as engine_submit() would, and readies a spare for it. The
 * reply has no answer, and may come within the call. */
void engine_prepare(struct engine *engine, const char *tenant, struct policy *policy,
                    struct session_reply reply);
/* The `isolation` that a real sandbox under this policy confirms, whatever its `require` says. It
 * turns the loop until it knows. */
int engine_describe(struct engine *engine, struct policy *policy, json_t **isolation,
                    struct err *err);
/* Replaces all templates and spares, and reopens audit sinks. Runs in flight go on. */
void engine_rotate(struct engine *engine);

/* The CPU time in all the audit records that this engine has made for a tenant. */
uint64_t engine_cpu_us(const struct engine *engine, const char *tenant);

struct engine_stats {
    unsigned running;
    unsigned spares;
    unsigned templates;
    unsigned sessions;
};

struct engine_stats engine_stats(const struct engine *engine);
