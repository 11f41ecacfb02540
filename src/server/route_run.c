#include "base/clock.h"
#include "base/text.h"
#include "server/routes.h"
#include "service/jobs.h"
#include "service/policies.h"
#include "session/session.h"

#include <sodium.h>
#include <string.h>

#define EARLY_CANCELS 1024
#define EARLY_CANCEL_MS 60000
#define PAUSED_OUTPUT_MAX (4 * MIB)

struct run_call {
    LIST_ENTRY(run_call) link;
    struct api_call *call;
    struct job *job;
    bool streaming; /* the head of the reply has gone */
    bool paused;
    uint64_t paused_bytes; /* of output since the pause began */
};

/* A cancel travels on a connection of its own, so it may overtake its run. */
struct early_cancels {
    struct {
        uint64_t key;
        uint64_t until_ms;
    } entries[EARLY_CANCELS];
    size_t count;
};

/* A collision could only cancel a run of the same tenant, so the hash needs no secret. */
static uint64_t hash_key(const char *key)
{
    static const unsigned char seed[crypto_shorthash_KEYBYTES];
    uint64_t hash;
    crypto_shorthash((unsigned char *)&hash, (const unsigned char *)key, strlen(key), seed);
    return hash;
}

static void remember_cancel(struct tenant *tenant, const char *key)
{
    if (!tenant->early_cancels)
        tenant->early_cancels = mem_alloc(sizeof *tenant->early_cancels);
    size_t slot = tenant->early_cancels->count++ % EARLY_CANCELS;
    tenant->early_cancels->entries[slot].key = hash_key(key);
    tenant->early_cancels->entries[slot].until_ms = clock_ms() + EARLY_CANCEL_MS;
}

static bool was_cancelled(const struct tenant *tenant, const char *key)
{
    const struct early_cancels *early = tenant->early_cancels;
    if (!key || !early)
        return false;
    uint64_t hash = hash_key(key), now = clock_ms();
    for (size_t i = 0; i < early->count && i < EARLY_CANCELS; i++)
        if (early->entries[i].key == hash && early->entries[i].until_ms > now)
            return true;
    return false;
}

void route_cancel(struct api_call *call)
{
    if (call->session_id && !route_find_session(call))
        return;
    bool found = false;
    struct run_call *run;
    LIST_FOREACH(run, &call->tenant->cancellable, link)
    {
        if (strcmp(run->call->body.cancel_key, call->body.cancel_key) == 0) {
            job_cancel(run->job);
            found = true;
        }
    }
    if (!found)
        remember_cancel(call->tenant, call->body.cancel_key);
    api_reply(call, 204, NULL);
}

/* The head waits for the first event, so that a refusal after queueing still has its own status. */
static void send_event(struct run_call *run, const json_t *event)
{
    static const struct http_reply reply = {200, "application/x-ndjson",
                                            "X-Accel-Buffering: no\r\n"};
    struct connection *connection = run->call->connection;
    if (!connection)
        return;
    if (!run->streaming)
        http_begin(connection, &reply, HTTP_UNKNOWN_LENGTH);
    run->streaming = true;
    AUTO_BUF line = buf_with_max(HTTP_REPLY_MAX);
    if (codec_add_json(&line, event) == 0 && buf_add_text(&line, "\n") == 0)
        http_send(connection, buf_bytes(&line));
}

static void on_output(void *context, enum stream stream, struct bytes data)
{
    struct run_call *run = context;
    /* A step that is being stopped is read on, lest it block before it can be interrupted. */
    run->paused_bytes = run->paused ? run->paused_bytes + data.len : 0;
    if (run->paused_bytes > PAUSED_OUTPUT_MAX)
        return;
    json_auto_t *event = json_pack("{ss ss so}", "event", "output", "stream",
                                   stream == STREAM_STDOUT ? "stdout" : "stderr", "data_base64",
                                   codec_json_base64(data));
    send_event(run, event);
    if (run->call->connection && http_is_behind(run->call->connection) && !run->paused) {
        run->paused = true;
        job_pause_output(run->job, true);
    }
}

static void on_drained(struct api_call *call)
{
    struct run_call *run = call->state;
    if (run->paused) {
        run->paused = false;
        job_pause_output(run->job, false);
    }
}

static void on_gone(struct api_call *call)
{
    on_drained(call);
    job_cancel(((struct run_call *)call->state)->job);
}

static struct api_call *run_call_free(struct run_call *run)
{
    struct api_call *call = run->call;
    if (call->body.cancel_key)
        LIST_REMOVE(run, link);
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
    const struct body *body = &run->call->body;
    json_t *record = body->audit_record ? outcome->record : NULL;
    json_auto_t *result = record ? json_copy(outcome->result) : json_incref(outcome->result);
    if (record)
        json_object_set(result, "audit_record", record);

    if (body->request.kind == REQUEST_VALIDATE) {
        reply_verdict(run_call_free(run), result);
    } else if (body->stream) {
        json_auto_t *event = json_pack("{ss sO}", "event", "result", "result", result);
        send_event(run, event);
        api_finish(run_call_free(run), true);
    } else {
        api_reply(run_call_free(run), 200, result);
    }
}

static void on_failed(void *context, int code, const struct err *err)
{
    api_fail(run_call_free(context), code, err);
}

static int check_timeout(const struct api_call *call, struct err *err)
{
    const struct request *request = &call->body.request;
    char time[TEXT_AMOUNT_SIZE];
    uint64_t max_ms = request->policy->limits.timeout_ms;
    if (request->timeout_ms <= max_ms || call->server->options->private)
        return 0;
    return err_set(err, -EPERM, "'timeout' would loosen limits.timeout, which is %s",
                   text_duration(time, max_ms));
}

static int start(struct api_call *call, struct run_call *run, struct err *err)
{
    struct body *body = &call->body;
    struct request *request = &body->request;
    AUTO_POLICY policy = request->session ? policy_hold(session_policy(request->session)) : NULL;
    int rc = policy ? 0 : policies_resolve(call->tenant, &body->policy, &policy, err);
    if (rc < 0)
        return rc;
    request->policy = policy;
    rc = check_timeout(call, err);
    if (rc < 0)
        return rc;
    struct job_hooks hooks = {body->stream ? on_output : NULL, on_done, on_failed, run};
    request->cancelled = was_cancelled(call->tenant, body->cancel_key);
    return job_start(call->tenant, request, &hooks, &run->job, err);
}

void route_run(struct api_call *call)
{
    static const struct api_hooks hooks = {.drained = on_drained, .gone = on_gone};
    if (call->session_id) {
        struct session *session = route_find_session(call);
        if (!session)
            return;
        call->body.request.session = session;
    }
    struct run_call *run = mem_alloc(sizeof *run);
    run->call = call;
    call->state = run;
    call->hooks = &hooks;
    if (call->body.cancel_key)
        LIST_INSERT_HEAD(&call->tenant->cancellable, run, link);
    struct err err;
    int rc = start(call, run, &err);
    if (rc < 0)
        on_failed(run, rc, &err);
}
