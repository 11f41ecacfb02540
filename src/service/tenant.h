/* One who calls, and all that they may ask for. A tenant lasts as long as its service. */
#pragma once

#include "engine/engine.h"
#include "service/jobs.h"
#include "service/policies.h"

struct tenant;

/* What the tenants of one service share. All is borrowed. */
struct tenant_commons {
    const struct config *config; /* it may change */
    struct engine *engine;
    struct jobs *jobs;
    struct policy_cache *policies;
};

/* Borrows `config` until the next tenant_configure(). */
struct tenant *tenant_new(const struct tenant_commons *commons, const struct tenant_config *config);
/* NULL removes the tenant: its sessions close, and its last runs go on. */
void tenant_configure(struct tenant *tenant, const struct tenant_config *config);
void tenant_free(struct tenant *tenant);

/* NULL for the owner of a service that has no tenants. */
const char *tenant_name(const struct tenant *tenant);
bool tenant_is_removed(const struct tenant *tenant);
/* NULL if it is removed, or if each of its requests states its own. */
struct policy *tenant_policy(const struct tenant *tenant);
/* That of its template of that name, or NULL. A NULL name is its own policy, with user_home. */
struct policy *tenant_template(const struct tenant *tenant, const char *name);
const struct tenant_metrics *tenant_metrics(const struct tenant *tenant);

/* Counts a call as open until tenant_end_call(), whether or not it is refused as ERR_QUOTA. */
int tenant_begin_call(struct tenant *tenant, struct err *err);
void tenant_end_call(struct tenant *tenant, uint64_t claimed_bytes);
/* Raises a call's claim on memory to `len` bytes. Refuses as ERR_TOO_LARGE or ERR_QUOTA. */
int tenant_claim(struct tenant *tenant, uint64_t *claimed_bytes, uint64_t len, struct err *err);
/* The sum of its claims, for a transport to add the replies that are not yet read. */
uint64_t *tenant_buffered_bytes(struct tenant *tenant);
/* Counts a refusal by a quota, and gives the seconds after which to try again. */
unsigned tenant_throttle(struct tenant *tenant);

/* As lane_check(), lane_charge(), lane_cancel() and policies_resolve(). */
int tenant_check(struct tenant *tenant, struct err *err);
int tenant_charge(struct tenant *tenant, struct err *err);
bool tenant_cancel(struct tenant *tenant, const char *cancel_key);
int tenant_resolve_policy(struct tenant *tenant, const struct stated_policy *stated,
                          struct policy **out, struct err *err);
/* As job_start(). Only a tenant that states its own policy may lengthen the timeout. */
int tenant_submit(struct tenant *tenant, const struct request *request, const char *cancel_key,
                  const struct job_hooks *hooks, struct job **out, struct err *err);

/* engine_start_process(). It counts as a run of that minute, but holds no place among those under
 * way. */
int tenant_start_process(struct tenant *tenant, const struct request *request,
                         struct pty_size terminal, struct session_reply reply, struct err *err);

/* engine_open_session(), within the tenant's quotas and the service's bounds. */
int tenant_open_session(struct tenant *tenant, struct session_options options,
                        struct session_reply reply, struct err *err);
/* It knows only the sessions that run here. */
struct session *tenant_find_session(const struct tenant *tenant, const char *id, struct err *err);

/* engine_session_call(). Of the request, only `verb`, `id` and `with_attachment` are the caller's
 * to set, and of its options `id_prefix`; on a private server also `policy`, `inherited` and
 * `caller`.
 */
int tenant_session_call(struct tenant *tenant, struct paused_request request,
                        struct session_reply reply, struct err *err);
/* The engine's calls of these names, within the tenant's quotas. Each fork counts as a run. */
int tenant_fork_session(struct tenant *tenant, struct forking_order order,
                        struct session_reply reply, struct err *err);
int tenant_take_snapshot(struct tenant *tenant, struct session *session, const char *name,
                         struct session_reply reply, struct err *err);
int tenant_snapshot_call(struct tenant *tenant, struct snapshot_request request,
                         struct session_reply reply, struct err *err);

/* engine_changes(), on the tenant's own sets. One whose policy the operator sets has only those of
 * its work_dir, and none unless it may change or review that. */
int tenant_changes(struct tenant *tenant, struct change_request request, struct session_reply reply,
                   struct err *err);
