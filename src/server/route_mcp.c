#include "server/route_mcp.h"

#include "mcp/mcp.h"
#include "server/replica.h"
#include "server/whereabouts.h"

#include <string.h>

static void on_reply(void *context, const struct mcp_reply *reply)
{
    AUTO_FREE char *header =
        reply->session_id ? mem_printf("Mcp-Session-Id: %s\r\n", reply->session_id) : NULL;
    api_reply_with(context, reply->http_status, header, reply->body);
}

static void on_gone(struct api_call *call)
{
    mcp_abandon(api_state(call));
    api_finish(call, false);
}

static void receive(struct api_call *call, const void *body)
{
    static const struct api_hooks hooks = {.gone = on_gone};
    struct mcp_headers headers = {
        .protocol_version = http_header(api_head(call), "MCP-Protocol-Version"),
        .method = http_header(api_head(call), "Mcp-Method"),
        .name = http_header(api_head(call), "Mcp-Name"),
        .session_id = http_header(api_head(call), "Mcp-Session-Id"),
    };
    const struct site *site = api_site(call);
    AUTO_FREE char *prefix = replica_id_prefix(site->replica, api_tenant(call));
    struct mcp_message message = {.body = (json_t *)body,
                                  .tenant = api_tenant(call),
                                  .session_prefix = prefix,
                                  .http = &headers,
                                  .trace_id = api_trace_id(call)};
    struct mcp_exchange *exchange =
        mcp_receive(site->mcp, &message, (struct mcp_replier){on_reply, call});
    if (exchange)
        api_accept(call, &hooks, exchange);
}

void route_mcp(struct api_call *call)
{
    if (!api_site(call)->mcp) {
        api_refuse(call, 404, "a private server has no policy of its own to serve MCP under");
        return;
    }
    json_t *body = api_body(call)->json;
    const char *session = mcp_session_named(body), *vouched = api_target(call)->peer_session;
    if (vouched && (!session || strcmp(session, vouched) != 0)) {
        api_refuse(call, 401, "the pass is for another session");
    } else if (session) {
        whereabouts_find(
            call, &(struct whereabouts_order){session, false, api_text(call), receive, body});
    } else {
        receive(call, body);
    }
}
