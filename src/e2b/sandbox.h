/* The sandboxes that E2B's clients have on this server. Each is a session, with tokens and a
 * timeout. */
#pragma once

#include "e2b/facts.h"
#include "server/call.h"

struct e2b;
struct e2b_sandbox;

struct e2b *e2b_new(const struct site *site);
/* Comes after service_stop(), once no call is left. */
void e2b_free(struct e2b *e2b);
const struct site *e2b_site(const struct e2b *e2b);

/* Makes one of a tenant's new sessions. `idempotency_key` may be NULL. */
struct e2b_sandbox *e2b_add(struct e2b *e2b, struct tenant *tenant, struct session *session,
                            const struct e2b_terms *terms, const char *idempotency_key);
/* Of any tenant. NULL if there is none. */
struct e2b_sandbox *e2b_find(const struct e2b *e2b, const char *id);
/* The oldest first, starting from NULL. */
struct e2b_sandbox *e2b_next(const struct e2b *e2b, const struct e2b_sandbox *sandbox);
/* It can no longer be found. Its session is the caller's to end. */
void e2b_forget(struct e2b_sandbox *sandbox);

/* One that is forgotten lasts while it is held. */
struct e2b_sandbox *e2b_hold(struct e2b_sandbox *sandbox);
void e2b_release(struct e2b_sandbox *sandbox);

const struct e2b_facts *e2b_facts(const struct e2b_sandbox *sandbox);
struct tenant *e2b_tenant(const struct e2b_sandbox *sandbox);
const struct site *e2b_site_of(const struct e2b_sandbox *sandbox);
/* NULL unless it is running. */
struct session *e2b_session(const struct e2b_sandbox *sandbox, struct err *err);
/* It is running, and ends or pauses that long from now. */
void e2b_set_timeout(struct e2b_sandbox *sandbox, uint64_t seconds);
void e2b_set_retention(struct e2b_sandbox *sandbox, uint64_t seconds);

/* `sandbox` is NULL on failure, and after PAUSED_CLOSE and PAUSED_LIST. */
struct e2b_reply {
    void (*done)(void *context, struct e2b_sandbox *sandbox, const struct err *err);
    void *context;
    const char *trace_id;
};

/* tenant_session_call(), after which what is known here agrees with the answer: so a sandbox that
 * was paused before a restart is found again. The reply may come within the call. */
void e2b_ask(struct e2b *e2b, struct tenant *tenant, enum paused_verb verb, const char *id,
             struct e2b_reply reply);

/* What another module keeps for each sandbox. */
struct e2b_part {
    size_t size;
    void (*clear)(void *state); /* just before it is freed, with its sandbox; may be NULL */
};

/* Zeroed at first. */
void *e2b_part(struct e2b_sandbox *sandbox, const struct e2b_part *kind);

/* For a call that names a sandbox of its tenant. The first two give NULL after refusing it. */
struct e2b_sandbox *e2b_sandbox_for(struct api_call *call);
struct session *e2b_session_for(struct api_call *call);
/* As api_fail(), but a sandbox that has ended is never taken for a missing file or process. */
void e2b_fail(struct api_call *call, const struct err *err);
/* The status for that, which also rewords the error. */
int e2b_explain(const struct e2b_sandbox *sandbox, struct err *err);
void e2b_refuse_gone(struct api_call *call, const char *id);
