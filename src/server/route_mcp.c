/* MCP over HTTP: the protocol is mcp.h's; tenants, quotas and routing are ours. */
#include "mcp/mcp.h"
#include "server/replica.h"
#include "server/routes.h"
#include "service/jobs.h"

#include <string.h>

struct mcp_job {
    struct mcp_run_hooks hooks;
    struct job *job;
};

static void on_done(void *context, const struct outcome *outcome)
{
    AUTO_FREE struct mcp_job *job = context;
    job->hooks.done(job->hooks.context, outcome);
}

static void on_failed(void *context, int code, const struct err *err)
{
    AUTO_FREE struct mcp_job *job = context;
    job->hooks.failed(job->hooks.context, code, err->text);
}

static int submit(void *tenant, const struct request *request, const struct mcp_run_hooks *hooks,
                  void **run, struct err *err)
{
    AUTO_FREE struct mcp_job *job = mem_alloc(sizeof *job);
    job->hooks = *hooks;
    int rc = job_start(tenant, request, &(struct job_hooks){NULL, on_done, on_failed, job},
                       &job->job, err);
    if (rc == 0)
        *run = mem_take(&job);
    return rc;
}

static void cancel(void *run)
{
    job_cancel(((struct mcp_job *)run)->job);
}

static int open_session(void *caller, const char *agent_id, struct session_reply reply,
                        struct err *err)
{
    struct tenant *tenant = caller;
    if (!tenant->config)
        return err_set(err, -EPERM, "the tenant has been removed");
    struct session_options options = {.policy = tenant->config->policy, .agent_id = agent_id};
    return route_open_session(tenant, options, reply, err);
}

static struct session *find_session(void *caller, const char *id)
{
    const struct tenant *tenant = caller;
    return session_find(tenant->server->engine, tenant->name, id);
}

static void on_reply(void *context, const struct mcp_reply *reply)
{
    AUTO_BUF text = buf_with_max(HTTP_REPLY_MAX);
    AUTO_FREE char *header =
        reply->session_id ? mem_printf("Mcp-Session-Id: %s\r\n", reply->session_id) : NULL;
    if (reply->body)
        codec_add_json(&text, reply->body);
    const char *type = reply->body ? "application/json" : NULL;
    api_reply_bytes(context, &(struct http_reply){reply->http_status, type, header},
                    buf_bytes(&text));
}

static void on_gone(struct api_call *call)
{
    mcp_abandon(call->state);
    api_finish(call, false);
}

static void receive(struct api_call *call)
{
    static const struct mcp_backend backend = {submit, cancel, open_session, find_session};
    static const struct api_hooks hooks = {.gone = on_gone};
    struct mcp_headers headers = {
        .protocol_version = http_header(call->head, "MCP-Protocol-Version"),
        .method = http_header(call->head, "Mcp-Method"),
        .name = http_header(call->head, "Mcp-Name"),
        .session_id = http_header(call->head, "Mcp-Session-Id"),
    };
    /* The reply may come at once, and free the call. */
    json_auto_t *body = json_incref(call->json);
    struct mcp_message message = {.body = body,
                                  .caller = call->tenant,
                                  .policy = call->tenant->config->policy,
                                  .tenant = call->tenant->name,
                                  .http = &headers};
    if (!call->server->mcp)
        call->server->mcp = mcp_new(&backend);
    struct mcp_exchange *exchange =
        mcp_receive(call->server->mcp, &message, (struct mcp_replier){on_reply, call});
    if (exchange) {
        call->state = exchange;
        call->hooks = &hooks;
    }
}

void route_mcp(struct api_call *call)
{
    if (call->server->options->private) {
        api_refuse(call, 404, "a private server has no policy of its own to serve MCP under");
        return;
    }
    if (call->text.len)
        body_parse_json(buf_bytes(&call->text), &call->json, NULL);
    const char *session = mcp_session_named(call->json);
    if (call->peer_session && (!session || strcmp(session, call->peer_session) != 0)) {
        api_refuse(call, 401, "the pass is for another session");
    } else if (replica_is_elsewhere(call, session)) {
        replica_forward(call, session, &call->text);
    } else {
        buf_free(&call->text);
        receive(call);
    }
}
