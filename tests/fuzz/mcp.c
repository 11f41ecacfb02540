/* Each line of the input is an MCP message; one that starts with "!" ends a run instead, with the
 * rest of the line as its output, and "?" hangs up. No session ever opens, and no code runs:
 * the service's functions here are linked in place of the real ones. */
#include "mcp/mcp.h"

#include <string.h>

#define RUNS_MAX 256

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

struct tenant {
    struct policy *policy;
    struct job_hooks runs[RUNS_MAX];
    size_t run_count;
};

struct policy *tenant_policy(const struct tenant *tenant)
{
    return tenant->policy;
}

int tenant_submit(struct tenant *tenant, const struct request *request, const char *cancel_key,
                  const struct job_hooks *hooks, struct job **out, struct err *err)
{
    (void)cancel_key;
    if (request->policy != tenant->policy ||
        request->timeout_ms > tenant->policy->limits.timeout_ms)
        abort();
    if (tenant->run_count == RUNS_MAX)
        return err_refuse(err, ERR_QUOTA, "full");
    tenant->runs[tenant->run_count++] = *hooks;
    *out = (struct job *)tenant;
    return 0;
}

void job_cancel(struct job *job)
{
    (void)job;
}

int tenant_open_session(struct tenant *tenant, struct session_options options,
                        struct session_reply reply, struct err *err)
{
    (void)tenant, (void)options, (void)reply;
    return err_refuse(err, ERR_QUOTA, "no sessions");
}

struct session *tenant_find_session(const struct tenant *tenant, const char *id, struct err *err)
{
    (void)tenant, (void)id;
    err_refuse(err, ERR_NOT_FOUND, "no such session");
    return NULL;
}

int tenant_session_call(struct tenant *tenant, struct paused_request request,
                        struct session_reply reply, struct err *err)
{
    (void)tenant, (void)request, (void)reply;
    return err_refuse(err, ERR_NOT_FOUND, "there is no such session");
}

int tenant_start_process(struct tenant *tenant, const struct request *request,
                         struct pty_size terminal, struct session_reply reply, struct err *err)
{
    (void)tenant, (void)request, (void)terminal, (void)reply, (void)err;
    abort();
}

int tenant_changes(struct tenant *tenant, struct change_request request, struct session_reply reply,
                   struct err *err)
{
    (void)tenant, (void)request, (void)reply;
    return err_refuse(err, ERR_NOT_FOUND, "no such change set");
}

static void check_reply(void *context, const struct mcp_reply *reply)
{
    (void)context;
    if (json_is_object(reply->body) &&
        !json_object_get(reply->body, "result") == !json_object_get(reply->body, "error"))
        abort();
    const json_t *content = json_object_get(json_object_get(reply->body, "result"), "content");
    if (json_string_length(json_object_get(json_array_get(content, 0), "text")) > KIB)
        abort();
}

static void end_run(struct tenant *world, struct bytes output)
{
    json_t *text = codec_json_text(output);
    json_t *result = json_pack("{ss sO sO sO s[O] s[{ss sO} {ss sO}]}", "status",
                               output.len % 2 ? "error" : "limit", "stdout", text, "stderr", text,
                               "message", text, "violations", text, "outputs", "mime_type",
                               "text/plain", "data", text, "mime_type", "image/png", "data", text);
    struct job_hooks hooks = world->runs[--world->run_count];
    hooks.done(hooks.context, &(struct outcome){.result = result});
    json_decref(result);
    json_decref(text);
}

static void receive(struct mcp *mcp, struct tenant *world, struct bytes line)
{
    static const struct mcp_headers headers = {"2026-07-28", "tools/call",
                                               "=?base64?cnVuX2NvZGU=?=", "client"};
    struct mcp_message message = {
        .body = json_loadb(line.data, line.len, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL),
        .tenant = world,
        .http = line.len && line.data[0] == ' ' ? &headers : NULL,
        .max_output_bytes = KIB,
    };
    mcp_session_named(message.body);
    mcp_receive(mcp, &message, (struct mcp_replier){check_reply, NULL});
    json_decref(message.body);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct tenant world = {0};
    if (codec_init() < 0 || policy_new(NULL, &world.policy, NULL) < 0)
        abort();
    struct event_base *events = event_base_new();
    struct workers *workers = workers_new(events, 0);
    struct mcp *mcp = mcp_new(workers);
    for (size_t at = 0; at < size;) {
        const uint8_t *newline = memchr(data + at, '\n', size - at);
        struct bytes line = {(const char *)data + at,
                             newline ? (size_t)(newline - data) - at : size - at};
        at += line.len + 1;
        if (line.len && line.data[0] == '!' && world.run_count)
            end_run(&world, (struct bytes){line.data + 1, line.len - 1});
        else if (bytes_equal(line, "?"))
            mcp_abandon_all(mcp);
        else
            receive(mcp, &world, line);
    }
    while (world.run_count)
        end_run(&world, bytes_of(""));
    mcp_free(mcp);
    workers_free(workers);
    event_base_free(events);
    policy_release(world.policy);
    return 0;
}
