#include "e2b/route_sandboxes.h"

#include "base/member.h"
#include "base/text.h"
#include "e2b/sandbox.h"

struct creation {
    struct api_call *call;
    struct e2b_order order;
    char *idempotency_key;
};

static void reply_with(struct api_call *call, int status, const struct e2b_sandbox *sandbox)
{
    json_auto_t *shown = e2b_facts_show_with_tokens(e2b_facts(sandbox));
    api_reply(call, status, shown);
}

static int check_timeout(const struct api_call *call, uint64_t seconds, struct err *err)
{
    char time[TEXT_AMOUNT_SIZE];
    uint64_t max_ms = service_config(api_site(call)->service)->sessions.age_ms;
    if (1000 * seconds <= max_ms)
        return 0;
    return err_refuse(err, ERR_INVALID, "timeout: a sandbox may last %s here (sessions.age)",
                      text_duration(time, max_ms));
}

static void creation_free(struct creation *creation)
{
    e2b_order_free(&creation->order);
    free(creation->idempotency_key);
    free(creation);
}

static void on_opened(void *context, json_t *answer, const struct err *err)
{
    struct creation *creation = context;
    struct api_call *call = creation->call;
    struct err lost;
    struct session *session =
        err ? NULL
            : tenant_find_session(api_tenant(call), member_text(answer, "session_id"), &lost);
    if (!session) {
        api_fail(call, err ? err : &lost);
    } else if (!api_connection(call) && !creation->idempotency_key) {
        session_close(session); /* nobody will ever learn its id */
        api_finish(call, false);
    } else {
        struct e2b_facts facts = e2b_facts_new(session_id(session), &creation->order.terms,
                                               session_policy(session), session_metadata(session));
        facts.idempotency_key = mem_take(&creation->idempotency_key);
        struct e2b_sandbox *sandbox = e2b_add(api_site(call)->e2b, api_tenant(call), facts);
        e2b_set_timeout(sandbox, creation->order.timeout_s);
        reply_with(call, 201, sandbox);
    }
    creation_free(creation);
}

static struct policy *find_template(const struct tenant *tenant, const char *name, struct err *err)
{
    struct policy *policy = tenant_template(tenant, name);
    if (!policy && (strcmp(name, "base") == 0 || strcmp(name, "code-interpreter-v1") == 0))
        policy = tenant_template(tenant, NULL);
    if (!policy)
        err_refuse(err, ERR_NOT_FOUND,
                   "there is no template \"%s\": here a template is a policy, which the operator "
                   "names under the tenant's `templates`",
                   name);
    return policy;
}

static int open_session(struct creation *creation, struct err *err)
{
    struct api_call *call = creation->call;
    const struct e2b_order *order = &creation->order;
    if (order->wants_public_ports && !service_config(api_site(call)->service)->e2b_public_ports)
        return err_refuse(err, ERR_FORBIDDEN,
                          "allowPublicTraffic: a port needs its token, unless the operator sets "
                          "server.e2b_public_ports");
    struct policy *template = find_template(api_tenant(call), order->terms.template, err);
    AUTO_POLICY policy = NULL;
    if (!template || check_timeout(call, order->timeout_s, err) < 0 ||
        e2b_order_policy(order, template, &policy, err) < 0)
        return -EINVAL;
    struct session_options options = {
        .policy = policy,
        .env = order->env,
        .tags = {order->metadata, .trace_id = api_trace_id(call)},
    };
    return tenant_open_session(api_tenant(call), options,
                               (struct session_reply){on_opened, creation}, err);
}

static const struct e2b_sandbox *find_made_by(const struct api_call *call, const char *key)
{
    const struct e2b_sandbox *sandbox = NULL;
    while (key && (sandbox = e2b_next(api_site(call)->e2b, sandbox)))
        if (e2b_tenant(sandbox) == api_tenant(call) &&
            text_same(e2b_facts(sandbox)->idempotency_key, key) && e2b_session(sandbox, NULL))
            break;
    return sandbox;
}

void e2b_route_create(struct api_call *call)
{
    const char *key = http_header(api_head(call), "Idempotency-Key");
    const struct e2b_sandbox *made = find_made_by(call, key);
    if (made) {
        reply_with(call, 201, made);
        return;
    }
    struct creation *creation = mem_alloc(sizeof *creation);
    *creation = (struct creation){call, .idempotency_key = mem_strdup(key)};
    struct err err;
    if (e2b_order_read(api_body(call)->json, &creation->order, &err) < 0 ||
        open_session(creation, &err) < 0) {
        creation_free(creation);
        api_fail(call, &err);
    }
}

/* NULL after refusing the call. */
static struct e2b_sandbox *find_own(struct api_call *call)
{
    struct e2b_sandbox *sandbox = e2b_find(api_site(call)->e2b, api_target(call)->session_id);
    if (sandbox && e2b_tenant(sandbox) == api_tenant(call) && e2b_session(sandbox, NULL))
        return sandbox;
    api_refuse(call, 404, "the sandbox was not found");
    return NULL;
}

void e2b_route_describe(struct api_call *call)
{
    const struct e2b_sandbox *sandbox = find_own(call);
    if (sandbox)
        reply_with(call, 200, sandbox);
}

/* NULL after refusing the call. */
static struct e2b_sandbox *find_with_timeout(struct api_call *call, uint64_t *seconds)
{
    struct err err;
    if (e2b_read_timeout(api_body(call)->json, seconds, &err) == 0 &&
        check_timeout(call, *seconds, &err) == 0)
        return find_own(call);
    api_fail(call, &err);
    return NULL;
}

void e2b_route_connect(struct api_call *call)
{
    uint64_t seconds;
    struct e2b_sandbox *sandbox = find_with_timeout(call, &seconds);
    if (!sandbox)
        return;
    if (e2b_now_us() / 1000 + 1000 * (int64_t)seconds > e2b_facts(sandbox)->ends_ms)
        e2b_set_timeout(sandbox, seconds);
    reply_with(call, 200, sandbox);
}

void e2b_route_set_timeout(struct api_call *call)
{
    uint64_t seconds;
    struct e2b_sandbox *sandbox = find_with_timeout(call, &seconds);
    if (!sandbox)
        return;
    e2b_set_timeout(sandbox, seconds);
    api_reply(call, 204, NULL);
}

void e2b_route_kill(struct api_call *call)
{
    struct e2b_sandbox *sandbox = find_own(call);
    if (!sandbox)
        return;
    session_close(e2b_session(sandbox, NULL));
    e2b_forget(sandbox);
    api_reply(call, 204, NULL);
}
