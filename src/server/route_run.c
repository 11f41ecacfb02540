#include "server/route_run.h"

#include "server/live_run.h"

#include <string.h>

#define PAUSED_OUTPUT_MAX (4 * MIB)

struct run_call {
    struct api_call *call;
    struct job *job;
    struct live_run *live; /* on an upgraded connection */
    struct access *access; /* for a terminal on any other */
    bool garbled;
    bool streaming; /* the head of the reply has gone */
    bool paused;
    uint64_t paused_bytes; /* of output since the pause began */
};

void route_cancel(struct api_call *call)
{
    if (api_target(call)->session_id && !api_find_session(call))
        return;
    struct err err;
    const char *shell = api_target(call)->file;
    if (shell && request_check_shell(shell, &err) < 0) {
        api_fail(call, &err);
        return;
    }
    bool found = tenant_cancel(api_tenant(call), api_body(call)->cancel_key);
    api_reply_with(call, 204, found ? "Fumehood-Found: true\r\n" : NULL, NULL);
}

/* The head waits for the first event, so that a refusal after queueing still has its own status. */
static struct connection *begin_stream(struct run_call *run)
{
    static const struct http_reply reply = {200, "application/x-ndjson",
                                            "X-Accel-Buffering: no\r\n"};
    struct connection *connection = api_connection(run->call);
    if (connection && !run->streaming && run->live)
        http_upgrade(connection);
    else if (connection && !run->streaming)
        http_begin(connection, &reply, HTTP_UNKNOWN_LENGTH);
    run->streaming = true;
    return connection;
}

static void on_started(void *call)
{
    struct run_call *run = api_state(call);
    struct connection *connection = begin_stream(run);
    AUTO_FREE char *line =
        mem_printf("{\"event\":\"started\",\"run_id\":\"%s\"}\n", live_run_id(run->live));
    if (connection)
        http_send(connection, bytes_of(line));
}

/* Input that has a gap in it must not pass for whole. */
static void on_piece(struct api_call *call, struct bytes data)
{
    struct run_call *run = api_state(call);
    if (!run->garbled && (run->garbled = !live_run_take(run->live, data)))
        job_cancel(run->job);
}

static void on_end(struct api_call *call)
{
    struct run_call *run = api_state(call);
    if (!run->garbled)
        live_run_end_input(run->live);
}

/* Base64 needs no escapes, so it is spared the encoder. */
static void send_output(struct run_call *run, enum stream stream, struct bytes data)
{
    struct connection *connection = begin_stream(run);
    if (!connection)
        return;
    json_auto_t *base64 = codec_json_base64(data);
    AUTO_BUF line = buf_with_max(HTTP_REPLY_MAX);
    buf_printf(&line, "{\"event\":\"output\",\"stream\":\"%s\",\"data_base64\":\"",
               stream == STREAM_STDOUT ? "stdout" : "stderr");
    buf_add(&line, json_string_value(base64), json_string_length(base64));
    buf_add_text(&line, "\"}\n");
    http_send(connection, buf_bytes(&line));
}

static void on_output(void *context, enum stream stream, struct bytes data)
{
    struct run_call *run = context;
    /* A step that is being stopped is read on, lest it block before it can be interrupted. */
    run->paused_bytes = run->paused ? run->paused_bytes + data.len : 0;
    if (run->paused_bytes > PAUSED_OUTPUT_MAX)
        return;
    send_output(run, stream, data);
    if (api_connection(run->call) && http_is_behind(api_connection(run->call)) && !run->paused) {
        run->paused = true;
        job_pause_output(run->job, true);
    }
}

static void on_drained(struct api_call *call)
{
    struct run_call *run = api_state(call);
    if (run->paused) {
        run->paused = false;
        job_pause_output(run->job, false);
    }
}

static void on_gone(struct api_call *call)
{
    on_drained(call);
    job_cancel(((struct run_call *)api_state(call))->job);
}

static struct api_call *run_call_free(struct run_call *run)
{
    struct api_call *call = run->call;
    live_run_free(run->live);
    access_free(run->access);
    free(run);
    return call;
}

static void reply_verdict(struct api_call *call, const json_t *result)
{
    const char *status = json_string_value(json_object_get(result, "status"));
    const char *message = json_string_value(json_object_get(result, "message"));
    if (strcmp(status, "internal_error") == 0) {
        api_refuse(call, 503, "the code could not be validated: %s", message);
        return;
    }
    json_t *violations = json_copy(json_object_get(result, "violations"));
    json_t *findings = json_copy(json_object_get(result, "findings"));
    bool allowed = strcmp(status, "ok") == 0;
    /* One that a limit or a cancel cut short must not read as "nothing found". */
    if (!allowed && strcmp(status, "rejected") != 0) {
        json_t *text = json_sprintf("not validated: %s", message);
        json_array_append(violations, text);
        json_array_append_new(findings,
                              json_pack("{si si so}", "line", 1, "column", 1, "text", text));
    }
    json_auto_t *verdict =
        json_pack("{so so sb}", "violations", violations, "findings", findings, "allowed", allowed);
    api_reply(call, 200, verdict);
}

static void on_done(void *context, const struct outcome *outcome)
{
    struct run_call *run = context;
    const struct body *body = api_body(run->call);
    json_t *record = body->audit_record ? outcome->record : NULL;
    json_auto_t *result = record ? json_copy(outcome->result) : json_incref(outcome->result);
    if (record)
        json_object_set(result, "audit_record", record);

    if (body->request.kind == REQUEST_VALIDATE) {
        reply_verdict(run_call_free(run), result);
    } else if (run->garbled) {
        json_auto_t *event =
            json_pack("{ss s{si ss}}", "event", "error", "error", "status", 400, "detail",
                      "the run was cancelled: a line that you sent is "
                      "not an input, input_end or resize event, or is over 128KiB");
        api_finish_with(run_call_free(run), event);
    } else if (body->stream || run->live) {
        json_auto_t *event = json_pack("{ss sO}", "event", "result", "result", result);
        begin_stream(run);
        api_finish_with(run_call_free(run), event);
    } else {
        api_reply(run_call_free(run), 200, result);
    }
}

static void on_failed(void *context, const struct err *err)
{
    api_fail(run_call_free(context), err);
}

static int start(struct run_call *run, struct session *session, struct err *err)
{
    const struct body *body = api_body(run->call);
    struct tenant *tenant = api_tenant(run->call);
    AUTO_POLICY policy = session ? policy_hold(session_policy(session)) : NULL;
    int rc = policy ? 0 : tenant_resolve_policy(tenant, &body->policy, &policy, err);
    if (rc < 0)
        return rc;
    struct request request = body->request;
    request.policy = policy;
    request.session = session;
    request.shell = api_target(run->call)->file;
    if (api_head(run->call)->asks_upgrade && !session && request.kind != REQUEST_VALIDATE)
        rc = live_run_new(run->call, &request, on_started, &run->live, err);
    else if (body->terminal.rows)
        request.access = run->access = access_new(&body->terminal, NULL, NULL);
    if (rc < 0)
        return rc;
    struct job_hooks hooks = {body->stream || run->live ? on_output : NULL, on_done, on_failed,
                              run};
    return tenant_submit(tenant, &request, body->cancel_key, &hooks, &run->job, err);
}

void route_run(struct api_call *call)
{
    static const struct api_hooks hooks = {on_piece, on_end, on_drained, on_gone};
    struct session *session = NULL;
    if (api_target(call)->session_id && !(session = api_find_session(call)))
        return;
    struct run_call *run = mem_alloc(sizeof *run);
    run->call = call;
    api_accept(call, &hooks, run);
    struct err err;
    int rc = start(run, session, &err);
    if (rc < 0)
        on_failed(run, &err);
}
