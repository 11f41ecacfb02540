/* What a session is opened with, and keeps for its life. */
#pragma once

#include "audit/tags.h"
#include "base/buf.h"
#include "policy/policy.h"

#define SESSION_DEFAULT_MAX 16
#define SESSION_DEFAULT_IDLE_MS (30 * 60 * 1000)
#define SESSION_DEFAULT_AGE_MS (24 * 60 * 60 * 1000)
#define SESSION_ATTACHMENT_MAX (32 * KIB)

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
    struct tags tags;

    /* These three may be NULL, and last through a pause. */
    const char *template;   /* the tenant's that gave the policy; "" for the one with no name */
    json_t *stated_policy;  /* what its caller asked of the tenant's, to be asked again */
    const char *attachment; /* a protocol's own text, which no caller is shown */
    struct {
        bool when_idle;       /* in place of ending */
        uint64_t max;         /* paused sessions of this tenant */
        uint64_t lifetime_ms; /* of each */
    } pausing;

    /* The engine's own. */
    const char *id;   /* of one that is resumed */
    bool is_restored; /* its interpreter is to come from a snapshot */
};

/* A copy that owns all that it points to, until session_options_free(), which accepts NULL. Its
 * policy may be NULL. */
struct session_options *session_options_copy(const struct session_options *options);
void session_options_free(struct session_options *options);
int session_options_check_attachment(const char *attachment, struct err *err);
/* For such a copy. */
void session_options_attach(struct session_options *options, const char *attachment);
