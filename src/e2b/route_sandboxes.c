#include "e2b/route_sandboxes.h"

#include "base/text.h"
#include "e2b/wire.h"

void e2b_reply_with_sandbox(struct api_call *call, int status, const struct e2b_sandbox *sandbox)
{
    json_auto_t *shown = e2b_facts_show_with_tokens(e2b_facts(sandbox));
    api_reply(call, status, shown);
}

static int read_allowed_retention(const struct api_call *call, uint64_t *seconds, struct err *err)
{
    char time[TEXT_AMOUNT_SIZE];
    uint64_t max_ms = service_config(api_site(call)->service)->sessions.paused_age_ms;
    int rc = e2b_read_retention(api_body(call)->json, seconds, err);
    if (rc < 0 || 1000 * *seconds <= max_ms)
        return rc;
    return err_refuse(err, ERR_INVALID,
                      "a sandbox may stay paused for %s here (sessions.paused_age)",
                      text_duration(time, max_ms));
}

int e2b_read_allowed_timeout(const struct api_call *call, uint64_t *seconds, struct err *err)
{
    char time[TEXT_AMOUNT_SIZE];
    uint64_t max_ms = service_config(api_site(call)->service)->sessions.age_ms, retention_s;
    if (read_allowed_retention(call, &retention_s, err) < 0 ||
        e2b_read_timeout(api_body(call)->json, seconds, err) < 0)
        return -EINVAL;
    /* The older clients state the default as if it were their user's wish. */
    if (1000 * *seconds > max_ms && *seconds == E2B_DEFAULT_TIMEOUT_S)
        *seconds = max_ms / 1000;
    if (1000 * *seconds <= max_ms)
        return 0;
    return err_refuse(err, ERR_INVALID, "timeout: a sandbox may last %s here (sessions.age)",
                      text_duration(time, max_ms));
}

/* NULL after refusing the call. */
static struct e2b_sandbox *find_own(struct api_call *call)
{
    struct e2b_sandbox *sandbox = e2b_find(api_site(call)->e2b, api_target(call)->session_id);
    if (sandbox && e2b_tenant(sandbox) == api_tenant(call))
        return sandbox;
    api_refuse(call, 404, "the sandbox was not found");
    return NULL;
}

struct e2b_sandbox *e2b_find_running(struct api_call *call)
{
    struct e2b_sandbox *sandbox = find_own(call);
    if (!sandbox || e2b_session(sandbox, NULL))
        return sandbox;
    api_refuse(call, 400, "the sandbox is not running; connect to it first");
    return NULL;
}

static void ask(struct api_call *call, enum paused_verb verb,
                void (*done)(void *call, struct e2b_sandbox *sandbox, const struct err *err))
{
    e2b_ask(api_site(call)->e2b, api_tenant(call), verb, api_target(call)->session_id,
            (struct e2b_reply){done, call, api_trace_id(call)});
}

void e2b_route_describe(struct api_call *call)
{
    const struct e2b_sandbox *sandbox = find_own(call);
    if (sandbox)
        e2b_reply_with_sandbox(call, 200, sandbox);
}

static void on_resumed(void *call, struct e2b_sandbox *sandbox, const struct err *err)
{
    uint64_t seconds;
    if (err) {
        api_fail(call, err);
        return;
    }
    if (e2b_read_allowed_timeout(call, &seconds, NULL) == 0 && e2b_session(sandbox, NULL))
        e2b_set_timeout(sandbox, seconds);
    e2b_reply_with_sandbox(call, 201, sandbox);
}

static int check_connect(const struct api_call *call, uint64_t *seconds, struct err *err)
{
    const json_t *request = api_body(call)->json;
    if (e2b_member(request, "cpuCount") || e2b_member(request, "memoryMB"))
        return err_refuse(err, ERR_INVALID, "fumehood does not offer changing a sandbox's size");
    int rc = e2b_read_allowed_timeout(call, seconds, err);
    return rc < 0 ? rc : e2b_check_whole(request, "memory", err);
}

/* It never shortens the life of one that is running. */
void e2b_route_connect(struct api_call *call)
{
    struct e2b_sandbox *sandbox = find_own(call);
    uint64_t seconds = 0;
    struct err err;
    if (!sandbox)
        return;
    bool runs = e2b_session(sandbox, NULL);
    if (check_connect(call, &seconds, &err) < 0 ||
        (!runs && tenant_charge(api_tenant(call), &err) < 0)) {
        api_fail(call, &err);
    } else if (!runs) {
        ask(call, PAUSED_RESUME, on_resumed);
    } else {
        if (e2b_now_us() / 1000 + 1000 * (int64_t)seconds > e2b_facts(sandbox)->ends_ms)
            e2b_set_timeout(sandbox, seconds);
        e2b_reply_with_sandbox(call, 200, sandbox);
    }
}

void e2b_route_set_timeout(struct api_call *call)
{
    struct e2b_sandbox *sandbox = e2b_find_running(call);
    uint64_t seconds;
    struct err err;
    if (sandbox && e2b_read_allowed_timeout(call, &seconds, &err) < 0) {
        api_fail(call, &err);
    } else if (sandbox) {
        e2b_set_timeout(sandbox, seconds);
        api_reply(call, 204, NULL);
    }
}

void e2b_route_set_retention(struct api_call *call)
{
    struct e2b_sandbox *sandbox = find_own(call);
    uint64_t seconds;
    struct err err;
    if (sandbox && read_allowed_retention(call, &seconds, &err) < 0) {
        api_fail(call, &err);
    } else if (sandbox) {
        e2b_set_retention(sandbox, seconds);
        api_reply(call, 204, NULL);
    }
}

/* Clients take 409 to mean that it is paused already. */
static void on_done(void *call, struct e2b_sandbox *sandbox, const struct err *err)
{
    (void)sandbox;
    if (!err)
        api_reply(call, 204, NULL);
    else if (err->kind == ERR_BUSY)
        api_refuse(call, 400, "%s", err->text);
    else
        api_fail(call, err);
}

void e2b_route_pause(struct api_call *call)
{
    const struct e2b_sandbox *sandbox = find_own(call);
    struct err err;
    if (!sandbox)
        return;
    if (e2b_facts(sandbox)->paused)
        api_refuse(call, 409, "the sandbox is paused already");
    else if (e2b_check_whole(api_body(call)->json, "memory", &err) < 0 ||
             tenant_charge(api_tenant(call), &err) < 0)
        api_fail(call, &err);
    else
        ask(call, PAUSED_PAUSE, on_done);
}

void e2b_route_kill(struct api_call *call)
{
    if (find_own(call))
        ask(call, PAUSED_CLOSE, on_done);
}

const char *e2b_template_called(const struct tenant *tenant, const char *name)
{
    if (tenant_template(tenant, name))
        return name;
    return text_same(name, "base") || text_same(name, "code-interpreter-v1") ? "" : NULL;
}
