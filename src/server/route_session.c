#include "server/replica.h"
#include "server/routes.h"
#include "service/jobs.h"
#include "service/policies.h"
#include "session/session.h"

struct session *route_find_session(struct api_call *call)
{
    struct session *session =
        session_find(call->server->engine, call->tenant->name, call->session_id);
    if (!session)
        api_refuse(call, 404, "there is no such session: it may have expired or been closed");
    return session;
}

int route_open_session(struct tenant *tenant, struct session_options options,
                       struct session_reply reply, struct err *err)
{
    const struct server *server = tenant->server;
    if (!tenant->quota.max_sessions)
        return err_set(err, -EPERM, "sessions are turned off for this tenant");
    int rc = job_charge(tenant, err);
    if (rc < 0)
        return rc;
    AUTO_FREE char *prefix = replica_id_prefix(tenant);
    options.tenant = tenant->name;
    options.id_prefix = prefix;
    options.max_sessions = tenant->quota.max_sessions;
    options.idle_ms = server->config.sessions.idle_ms;
    options.age_ms = server->config.sessions.age_ms;
    rc = session_open(server->engine, &options, reply, err);
    return rc == 0 || rc == -EINVAL || rc == -EAGAIN || rc == -EPERM ? rc : -EIO;
}

static void on_opened(void *context, int code, json_t *answer, const struct err *err)
{
    struct api_call *call = context;
    /* The tenant's own policy was found to work when it was loaded; a tighter one may leave no room
     * for an interpreter. */
    bool tightened =
        !call->server->options->private && json_object_size(call->body.policy.document);
    if (code == -EIO && tightened) {
        api_refuse(call, 403, "no session can start under the policy asked for: %s", err->text);
        return;
    }
    if (code < 0) {
        api_fail(call, code == -EINVAL ? code : -EIO, err);
        return;
    }
    /* Nobody will ever learn the id of a session whose client is gone. */
    const char *id = json_string_value(json_object_get(answer, "session_id"));
    struct session *orphan =
        call->connection ? NULL : session_find(call->server->engine, call->tenant->name, id);
    api_reply(call, 201, answer);
    if (orphan)
        session_close(orphan);
}

void route_session_open(struct api_call *call)
{
    const struct request *request = &call->body.request;
    struct err err;
    AUTO_POLICY policy = NULL;
    int rc = policies_resolve(call->tenant, &call->body.policy, &policy, &err);
    struct session_options options = {.policy = policy,
                                      .agent_id = request->agent_id,
                                      .caller = request->caller,
                                      .env = request->env,
                                      .inherited = request->inherited};
    if (rc == 0)
        rc = route_open_session(call->tenant, options, (struct session_reply){on_opened, call},
                                &err);
    if (rc < 0)
        api_fail(call, rc, &err);
}

void route_session_describe(struct api_call *call)
{
    struct session *session = route_find_session(call);
    json_auto_t *description = session ? session_describe(session) : NULL;
    if (session)
        api_reply(call, 200, description);
}

void route_session_close(struct api_call *call)
{
    struct session *session = route_find_session(call);
    if (!session)
        return;
    session_close(session);
    api_reply(call, 204, NULL);
}

static void on_answer(void *context, int code, json_t *answer, const struct err *err)
{
    if (code < 0)
        api_fail(context, code, err);
    else
        api_reply(context, 200, answer);
}

void route_session_undo(struct api_call *call)
{
    struct session *session = route_find_session(call);
    if (!session)
        return;
    struct err err;
    struct session_reply reply = {on_answer, call};
    int rc = job_charge(call->tenant, &err);
    if (rc == 0 && call->route->use == BODY_CHECKPOINT)
        rc = session_checkpoint(session, reply, &err);
    else if (rc == 0)
        rc = session_rollback(session, call->body.mark, reply, &err);
    if (rc < 0)
        api_fail(call, rc, &err);
}
