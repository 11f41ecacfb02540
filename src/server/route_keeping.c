#include "server/route_keeping.h"

#include "server/replica.h"

static void on_answer(void *call, json_t *answer, const struct err *err)
{
    if (err)
        api_fail(call, err);
    else
        api_reply(call, answer ? 200 : 204, answer);
}

static void on_made(void *call, json_t *answer, const struct err *err)
{
    if (err)
        api_fail(call, err);
    else
        api_reply(call, 201, answer);
}

static struct session_options options_of(const struct api_call *call, struct policy *policy)
{
    const struct request *request = &api_body(call)->request;
    return (struct session_options){.policy = policy,
                                    .agent_id = request->agent_id,
                                    .caller = request->caller,
                                    .inherited = request->inherited,
                                    .tags = request->tags};
}

/* Only on a private server does the caller's policy say where to look. */
static void ask_of_session(struct api_call *call, enum paused_verb verb)
{
    const struct body *body = api_body(call);
    struct err err;
    AUTO_POLICY policy = NULL;
    int rc = api_site(call)->private && json_object_size(body->json)
                 ? tenant_resolve_policy(api_tenant(call), &body->policy, &policy, &err)
                 : 0;
    struct paused_request request = {verb, api_target(call)->session_id, options_of(call, policy)};
    if (rc < 0 || tenant_session_call(api_tenant(call), request, api_session_reply(call, on_answer),
                                      &err) < 0)
        api_fail(call, &err);
}

void route_sessions_list(struct api_call *call)
{
    ask_of_session(call, PAUSED_LIST);
}

void route_session_describe(struct api_call *call)
{
    struct session *session =
        tenant_find_session(api_tenant(call), api_target(call)->session_id, NULL);
    json_auto_t *description = session ? session_describe(session) : NULL;
    if (session)
        api_reply(call, 200, description);
    else
        ask_of_session(call, PAUSED_DESCRIBE);
}

void route_session_close(struct api_call *call)
{
    struct session *session =
        tenant_find_session(api_tenant(call), api_target(call)->session_id, NULL);
    AUTO_FREE char *keeps = api_query(call, "keep_paused");
    if (!keeps)
        return;
    if (session)
        session_close(session);
    if (session || keeps[0])
        api_reply(call, 204, NULL);
    else
        ask_of_session(call, PAUSED_CLOSE);
}

void route_session_pause(struct api_call *call)
{
    struct err err;
    if (tenant_charge(api_tenant(call), &err) < 0)
        api_fail(call, &err);
    else
        ask_of_session(call, PAUSED_PAUSE);
}

/* Nobody will ever learn the ids of forks whose client is gone. */
static void on_forked(void *call, json_t *answer, const struct err *err)
{
    const json_t *forks = api_connection(call) ? NULL : json_object_get(answer, "sessions");
    for (size_t i = 0; i < json_array_size(forks); i++) {
        const char *id = json_string_value(json_object_get(json_array_get(forks, i), "session_id"));
        struct session *orphan = tenant_find_session(api_tenant(call), id, NULL);
        if (orphan)
            session_close(orphan);
    }
    on_made(call, answer, err);
}

void route_session_fork(struct api_call *call)
{
    const struct body *body = api_body(call);
    AUTO_FREE char *prefix = replica_id_prefix(api_site(call)->replica, api_tenant(call));
    struct forking_order order = {NULL, body->count, body->reseed, prefix,
                                  .metadata = body->request.tags.metadata};
    struct err err;
    if ((order.parent = api_find_session(call)) &&
        tenant_fork_session(api_tenant(call), order, api_session_reply(call, on_forked), &err) < 0)
        api_fail(call, &err);
}

void route_session_snapshot(struct api_call *call)
{
    struct session *session = api_find_session(call);
    struct err err;
    if (session && tenant_take_snapshot(api_tenant(call), session, NULL,
                                        api_session_reply(call, on_made), &err) < 0)
        api_fail(call, &err);
}

static void ask_of_snapshots(struct api_call *call, enum snapshot_verb verb)
{
    struct err err;
    AUTO_POLICY policy = NULL;
    int rc = tenant_resolve_policy(api_tenant(call), &api_body(call)->policy, &policy, &err);
    struct snapshot_request request = {verb, api_target(call)->file, options_of(call, policy)};
    if (rc < 0 || tenant_snapshot_call(api_tenant(call), request,
                                       api_session_reply(call, on_answer), &err) < 0)
        api_fail(call, &err);
}

void route_snapshots_list(struct api_call *call)
{
    ask_of_snapshots(call, SNAPSHOT_LIST);
}

void route_snapshot_delete(struct api_call *call)
{
    ask_of_snapshots(call, SNAPSHOT_DELETE);
}
