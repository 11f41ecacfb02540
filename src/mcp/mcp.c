#include "mcp/mcp.h"

#include "base/text.h"
#include "mcp/content.h"
#include "mcp/rpc.h"
#include "mcp/schema.h"
#include "mcp/tools.h"
#include "service/bulk.h"

#include <string.h>
#include <sys/queue.h>

/* For each tenant, and in one batch. */
#define CALLS_MAX 64
/* A reload may change the policy that the tools' descriptions state. */
#define LIST_TTL_MS 60000
#define MIN_OUTPUT KIB

static const char instructions[] =
    "Runs code in a sandbox. Use run_code for any calculation or data work; its description has "
    "the limits and the network policy, which can't be changed from here.";

struct mcp {
    struct workers *workers;
    struct mcp_tools *tools;
    char *client_name;                   /* from `initialize` on standard input */
    TAILQ_HEAD(pendings, pending) calls; /* oldest first */
};

/* One message, which may be a batch, and its reply. */
struct mcp_exchange {
    struct mcp *mcp;
    struct mcp_replier replier; /* its `send` is NULL once abandoned */
    struct tenant *tenant;
    struct policy *policy;
    char *session_prefix;
    char *client; /* its Mcp-Session-Id, which scopes request ids; "" on standard input */
    size_t max_output_bytes;
    bool over_http;
    bool batch;
    bool greeted; /* it holds an `initialize` */
    unsigned unfinished;
    int http_status;
    json_t *replies;
};

/* A tools/call that is not yet answered. */
struct pending {
    struct mcp_exchange *exchange;
    TAILQ_ENTRY(pending) link;
    struct mcp_call *call;
    json_t *message;
    char *agent_id;
    char trace_id[TAGS_TRACE_ID_SIZE];
    bool stateless; /* of the revision without `initialize` */
    bool cancelled;
};

/* One JSON-RPC request or notification, borrowed from the message. */
struct rpc {
    struct mcp_exchange *exchange;
    const struct mcp_message *source;
    json_t *message;
    json_t *id;
    const char *method;
    json_t *params;
    json_t *meta;
    bool stateless;
};

static json_t *server_info(void)
{
    return json_pack("{ss ss}", "name", "fumehood", "version", FUMEHOOD_VERSION);
}

static void add_result(struct mcp_exchange *exchange, json_t *id, bool stateless, json_t *result)
{
    if (stateless)
        json_object_update_new(result, json_pack("{ss s{so}}", "resultType", "complete", "_meta",
                                                 META "serverInfo", server_info()));
    json_array_append_new(exchange->replies,
                          json_pack("{ss sO so}", "jsonrpc", "2.0", "id", id, "result", result));
}

/* Takes over `data`, which may be NULL. */
static void refuse(const struct rpc *rpc, int http_status, int code, const char *text, json_t *data)
{
    if (!rpc->exchange->batch)
        rpc->exchange->http_status = http_status;
    json_array_append_new(rpc->exchange->replies,
                          json_pack("{ss sO* s{si so so*}}", "jsonrpc", "2.0", "id", rpc->id,
                                    "error", "code", code, "message", codec_json_string(text),
                                    "data", data));
}

static void send_reply(const struct mcp_exchange *exchange)
{
    bool any = json_array_size(exchange->replies);
    char session_id[CODEC_UUID_SIZE];
    if (exchange->greeted)
        codec_uuid(session_id);
    struct mcp_reply reply = {
        .http_status = any ? exchange->http_status : 202,
        .body = exchange->batch && any ? exchange->replies : json_array_get(exchange->replies, 0),
        .session_id = exchange->greeted ? session_id : NULL,
    };
    exchange->replier.send(exchange->replier.context, &reply);
}

/* Returns whether that was its end. */
static bool exchange_release(struct mcp_exchange *exchange)
{
    if (--exchange->unfinished)
        return false;
    if (exchange->replier.send)
        send_reply(exchange);
    policy_release(exchange->policy);
    json_decref(exchange->replies);
    free(exchange->session_prefix);
    free(exchange->client);
    free(exchange);
    return true;
}

static void on_call_done(void *context, json_t *result)
{
    struct pending *call = context;
    struct mcp_exchange *exchange = call->exchange;
    TAILQ_REMOVE(&exchange->mcp->calls, call, link);
    /* A cancelled request gets no reply, but a POST that is still open has to end somehow. */
    if (call->cancelled && !exchange->over_http)
        json_decref(result);
    else
        add_result(exchange, json_object_get(call->message, "id"), call->stateless, result);
    bulk_discard(exchange->mcp->workers, call->message);
    free(call->agent_id);
    free(call);
    exchange_release(exchange);
}

static char *copy_name(const json_t *client_info)
{
    const char *name = text_of(json_object_get(client_info, "name"));
    size_t len = name ? strnlen(name, ENGINE_AGENT_ID_MAX) : 0;
    return len ? mem_copy(name, len - text_partial_tail(name, len)) : NULL;
}

static void on_initialize(const struct rpc *rpc)
{
    struct mcp_exchange *exchange = rpc->exchange;
    const char *version =
        mcp_revision_agree(text_of(json_object_get(rpc->params, "protocolVersion")));
    exchange->greeted = true;
    if (!exchange->over_http) {
        free(exchange->mcp->client_name);
        exchange->mcp->client_name = copy_name(json_object_get(rpc->params, "clientInfo"));
    }
    add_result(exchange, rpc->id, false,
               json_pack("{ss s{s{}} so ss}", "protocolVersion", version, "capabilities", "tools",
                         "serverInfo", server_info(), "instructions", instructions));
}

static void on_ping(const struct rpc *rpc)
{
    add_result(rpc->exchange, rpc->id, false, json_object());
}

/* What we list is the tenant's own, so no shared cache may keep it. */
static void add_cacheable(const struct rpc *rpc, json_t *result)
{
    if (rpc->stateless)
        json_object_update_new(result,
                               json_pack("{si ss}", "ttlMs", LIST_TTL_MS, "cacheScope", "private"));
    add_result(rpc->exchange, rpc->id, rpc->stateless, result);
}

static void on_discover(const struct rpc *rpc)
{
    add_cacheable(rpc, json_pack("{so s{s{}} ss}", "supportedVersions", mcp_revision_list(),
                                 "capabilities", "tools", "instructions", instructions));
}

static void on_list(const struct rpc *rpc)
{
    const struct mcp_exchange *exchange = rpc->exchange;
    add_cacheable(rpc, json_pack("{so}", "tools",
                                 mcp_tools_describe(exchange->mcp->tools, exchange->policy)));
}

static char *agent_of(const struct rpc *rpc)
{
    if (rpc->source->agent_id)
        return mem_strdup(rpc->source->agent_id);
    if (rpc->stateless)
        return copy_name(json_object_get(rpc->meta, META "clientInfo"));
    return rpc->exchange->over_http ? NULL : mem_strdup(rpc->exchange->mcp->client_name);
}

static size_t count_calls(const struct mcp *mcp, const struct tenant *tenant)
{
    size_t count = 0;
    for (const struct pending *call = TAILQ_FIRST(&mcp->calls); call; call = TAILQ_NEXT(call, link))
        count += call->exchange->tenant == tenant;
    return count;
}

static void start_call(const struct rpc *rpc, const struct mcp_tool *tool, const json_t *arguments)
{
    struct mcp_exchange *exchange = rpc->exchange;
    struct pending *call = mem_alloc(sizeof *call);
    *call = (struct pending){.exchange = exchange,
                             .message = json_incref(rpc->message),
                             .agent_id = agent_of(rpc),
                             .stateless = rpc->stateless};
    const char *traceparent =
        text_of(json_object_get(json_object_get(rpc->params, "_meta"), "traceparent"));
    if (!tags_read_traceparent(traceparent, call->trace_id) && rpc->source->trace_id)
        memcpy(call->trace_id, rpc->source->trace_id, sizeof call->trace_id);
    exchange->unfinished++;
    TAILQ_INSERT_TAIL(&exchange->mcp->calls, call, link);
    struct mcp_call_options options = {
        .tool = tool,
        .arguments = arguments,
        .tenant = exchange->tenant,
        .policy = exchange->policy,
        .agent_id = call->agent_id,
        .trace_id = call->trace_id[0] ? call->trace_id : NULL,
        .session_prefix = exchange->session_prefix,
        .max_output_bytes = exchange->max_output_bytes,
        .done = on_call_done,
        .context = call,
    };
    mcp_call_start(exchange->mcp->tools, &options, &call->call);
}

static void on_call(const struct rpc *rpc)
{
    struct mcp_exchange *exchange = rpc->exchange;
    const struct mcp_tool *tool = mcp_tool_find(text_of(json_object_get(rpc->params, "name")));
    json_t *arguments = json_object_get(rpc->params, "arguments");
    if (!tool) {
        refuse(rpc, 200, INVALID_PARAMS, "unknown tool; tools/list names the tools", NULL);
    } else if (arguments && !json_is_object(arguments) && !json_is_null(arguments)) {
        refuse(rpc, 200, INVALID_PARAMS, "`arguments` must be an object", NULL);
    } else if (count_calls(exchange->mcp, exchange->tenant) >= CALLS_MAX) {
        add_result(exchange, rpc->id, rpc->stateless,
                   mcp_content_failure("too many calls are in flight; wait for one to end"));
    } else {
        start_call(rpc, tool, arguments);
    }
}

enum era { WITH_INITIALIZE = 1, STATELESS = 2 };

static const struct {
    const char *name;
    unsigned eras;
    void (*serve)(const struct rpc *rpc);
} methods[] = {
    {"initialize", WITH_INITIALIZE, on_initialize},
    {"ping", WITH_INITIALIZE, on_ping},
    {"server/discover", STATELESS, on_discover},
    {"tools/list", WITH_INITIALIZE | STATELESS, on_list},
    {"tools/call", WITH_INITIALIZE | STATELESS, on_call},
};

/* Newest first, so that a call that waits for a session is gone before the one that holds it. Any
 * cancel may change the list. */
static void cancel_where(struct mcp *mcp, bool (*chosen)(const struct pending *, const void *),
                         const void *context)
{
    for (struct pending *call = TAILQ_LAST(&mcp->calls, pendings); call;) {
        if (call->cancelled || !chosen(call, context)) {
            call = TAILQ_PREV(call, pendings, link);
            continue;
        }
        call->cancelled = true;
        mcp_call_cancel(call->call);
        call = TAILQ_LAST(&mcp->calls, pendings);
    }
}

/* A request id means something only to the client that chose it. */
static bool is_named_by(const struct pending *call, const void *notification)
{
    const struct rpc *rpc = notification;
    return same_text(call->exchange->client, rpc->exchange->client) &&
           call->exchange->tenant == rpc->exchange->tenant &&
           json_equal(json_object_get(call->message, "id"),
                      json_object_get(rpc->params, "requestId"));
}

static bool is_abandoned(const struct pending *call, const void *unused)
{
    (void)unused;
    return !call->exchange->replier.send;
}

static void serve_request(struct rpc *rpc)
{
    struct mcp_revision revision = mcp_revision_of(rpc->source->http, rpc->method, rpc->params);
    if (revision.error) {
        refuse(rpc, 400, revision.error, revision.why, revision.data);
        return;
    }
    rpc->stateless = revision.stateless;
    for (size_t i = 0; i < COUNT_OF(methods); i++) {
        if (same_text(rpc->method, methods[i].name) &&
            methods[i].eras & (rpc->stateless ? STATELESS : WITH_INITIALIZE)) {
            methods[i].serve(rpc);
            return;
        }
    }
    /* To a client of the earlier revisions, 404 would mean that its session is gone. */
    refuse(rpc, rpc->stateless ? 404 : 200, METHOD_NOT_FOUND, "method not found", NULL);
}

/* Text, or a whole number of 64 bits. In JSON, 7.0 is one too. */
static bool is_request_id(const json_t *id)
{
    if (!json_is_real(id))
        return json_is_string(id) || json_is_integer(id);
    double number = json_real_value(id);
    return number >= -0x1p63 && number < 0x1p63 && number == (double)(int64_t)number;
}

static void serve(struct mcp_exchange *exchange, const struct mcp_message *source, json_t *message)
{
    json_t *id = json_object_get(message, "id"), *params = json_object_get(message, "params");
    struct rpc rpc = {
        .exchange = exchange,
        .source = source,
        .message = message,
        .id = is_request_id(id) ? id : NULL,
        .method = text_of(json_object_get(message, "method")),
        .params = params,
        .meta = json_object_get(params, "_meta"),
    };
    if (!rpc.method && (json_object_get(message, "result") || json_object_get(message, "error")))
        return; /* a response, though we ask nothing; to answer it could start a loop */
    if (!message)
        refuse(&rpc, 400, PARSE_ERROR, "the message is not JSON, or is too large", NULL);
    else if (!same_text(text_of(json_object_get(message, "jsonrpc")), "2.0") || !rpc.method ||
             id != rpc.id || (params && !json_is_object(params) && !json_is_null(params)))
        refuse(&rpc, 400, INVALID_REQUEST, "the message is not a JSON-RPC 2.0 request", NULL);
    else if (rpc.id)
        serve_request(&rpc);
    else if (same_text(rpc.method, "notifications/cancelled"))
        cancel_where(exchange->mcp, is_named_by, &rpc);
}

struct mcp_exchange *mcp_receive(struct mcp *mcp, const struct mcp_message *message,
                                 struct mcp_replier replier)
{
    size_t count = json_array_size(message->body);
    uint64_t max = message->max_output_bytes ? message->max_output_bytes : MCP_DEFAULT_MAX_OUTPUT;
    struct mcp_exchange *exchange = mem_alloc(sizeof *exchange);
    *exchange = (struct mcp_exchange){
        .mcp = mcp,
        .replier = replier,
        .tenant = message->tenant,
        .policy = policy_hold(tenant_policy(message->tenant)),
        .session_prefix = mem_strdup(message->session_prefix),
        .client = mem_strdup(message->http ? message->http->session_id : ""),
        .max_output_bytes = max < MIN_OUTPUT        ? MIN_OUTPUT
                            : max < MCP_MESSAGE_MAX ? max
                                                    : MCP_MESSAGE_MAX,
        .over_http = message->http,
        .batch = count && count <= CALLS_MAX, /* which 2025-03-26 allows */
        .unfinished = 1,
        .http_status = 200,
        .replies = json_array(),
    };
    if (!exchange->batch)
        serve(exchange, message, message->body);
    for (size_t i = 0; exchange->batch && i < count; i++)
        serve(exchange, message, json_array_get(message->body, i));
    return exchange_release(exchange) ? NULL : exchange;
}

void mcp_abandon(struct mcp_exchange *exchange)
{
    exchange->replier.send = NULL;
    cancel_where(exchange->mcp, is_abandoned, NULL);
}

void mcp_abandon_all(struct mcp *mcp)
{
    for (struct pending *call = TAILQ_FIRST(&mcp->calls); call; call = TAILQ_NEXT(call, link))
        call->exchange->replier.send = NULL;
    cancel_where(mcp, is_abandoned, NULL);
}

const char *mcp_session_named(const json_t *message)
{
    if (!same_text(text_of(json_object_get(message, "method")), "tools/call"))
        return NULL;
    const char *name =
        mcp_argument(json_object_get(json_object_get(message, "params"), "arguments"), "session");
    return same_text(name, MCP_NEW_SESSION) ? NULL : name;
}

struct mcp *mcp_new(struct workers *workers)
{
    struct mcp *mcp = mem_alloc(sizeof *mcp);
    mcp->workers = workers;
    mcp->tools = mcp_tools_new(workers);
    TAILQ_INIT(&mcp->calls);
    return mcp;
}

void mcp_free(struct mcp *mcp)
{
    if (!mcp)
        return;
    mcp_tools_free(mcp->tools);
    free(mcp->client_name);
    free(mcp);
}
