#include "server/route_session.h"

#include "server/replica.h"

static void on_opened(void *context, json_t *answer, const struct err *err)
{
    struct api_call *call = context;
    /* The tenant's own policy was found to work when it was loaded; a tighter one may leave no room
     * for an interpreter. */
    bool tightened = !api_site(call)->private && json_object_size(api_body(call)->policy.document);
    if (err && err->kind == ERR_INTERNAL && tightened && !api_body(call)->snapshot) {
        api_refuse(call, 403, "no session can start under the policy asked for: %s", err->text);
        return;
    }
    if (err) {
        api_fail(call, err);
        return;
    }
    /* Nobody will ever learn the id of a session whose client is gone. */
    const char *id = json_string_value(json_object_get(answer, "session_id"));
    struct session *orphan =
        api_connection(call) ? NULL : tenant_find_session(api_tenant(call), id, NULL);
    api_reply(call, 201, answer);
    if (orphan)
        session_close(orphan);
}

/* A restore takes the same options. */
void route_session_open(struct api_call *call)
{
    const struct body *body = api_body(call);
    const struct request *request = &body->request;
    struct err err;
    AUTO_POLICY policy = NULL;
    int rc = tenant_resolve_policy(api_tenant(call), &body->policy, &policy, &err);
    AUTO_FREE char *prefix = replica_id_prefix(api_site(call)->replica, api_tenant(call));
    struct session_options options = {.policy = policy,
                                      .id_prefix = prefix,
                                      .agent_id = request->agent_id,
                                      .caller = request->caller,
                                      .env = request->env,
                                      .inherited = request->inherited,
                                      .tags = request->tags,
                                      .stated_policy =
                                          api_site(call)->private ? NULL : body->policy.document};
    struct snapshot_request restore = {SNAPSHOT_RESTORE, body->snapshot, options, body->reseed};
    struct session_reply reply = api_session_reply(call, on_opened);
    if (rc == 0)
        rc = body->snapshot ? tenant_snapshot_call(api_tenant(call), restore, reply, &err)
                            : tenant_open_session(api_tenant(call), options, reply, &err);
    if (rc < 0)
        api_fail(call, &err);
}

static void on_answer(void *context, json_t *answer, const struct err *err)
{
    if (err)
        api_fail(context, err);
    else
        api_reply(context, 200, answer);
}

void route_session_checkpoint(struct api_call *call)
{
    struct session *session = api_find_session(call);
    if (!session)
        return;
    struct err err;
    int rc = tenant_charge(api_tenant(call), &err);
    if (rc == 0)
        rc = session_checkpoint(session, api_session_reply(call, on_answer), &err);
    if (rc < 0)
        api_fail(call, &err);
}

void route_session_rollback(struct api_call *call)
{
    struct session *session = api_find_session(call);
    if (!session)
        return;
    struct err err;
    int rc = tenant_charge(api_tenant(call), &err);
    if (rc == 0)
        rc = session_rollback(session, api_body(call)->mark, api_session_reply(call, on_answer),
                              &err);
    if (rc < 0)
        api_fail(call, &err);
}
