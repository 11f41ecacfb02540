#include "e2b/route_create.h"

#include "base/member.h"
#include "base/text.h"
#include "e2b/route_sandboxes.h"
#include "e2b/route_snapshots.h"
#include "e2b/wire.h"
#include "session/life.h"

struct creation {
    struct api_call *call;
    struct e2b_order order;
    char *idempotency_key;
};

static struct api_call *creation_free(struct creation *creation)
{
    struct api_call *call = creation->call;
    e2b_order_free(&creation->order);
    free(creation->idempotency_key);
    free(creation);
    return call;
}

/* Clients have no place for what a fork or a snapshot left behind, but their next cell has. */
static void keep_warnings(const struct session *session, const json_t *warnings)
{
    struct strlist *news = session_parts(session)->news;
    for (size_t i = 0; i < json_array_size(warnings); i++) {
        const char *text = json_string_value(json_array_get(warnings, i));
        if (!strlist_has(news, text))
            strlist_add(news, text);
    }
}

/* Unless it has ended already, or nobody will ever learn its id. */
static struct e2b_sandbox *add(const struct creation *creation, const json_t *description,
                               struct err *err)
{
    const struct api_call *call = creation->call;
    struct session *session =
        tenant_find_session(api_tenant(call), member_text(description, "session_id"), err);
    if (session && !api_connection(call) && !creation->idempotency_key) {
        session_close(mem_take(&session));
        err_refuse(err, ERR_NOT_FOUND, "the client has gone");
    }
    if (!session)
        return NULL;
    struct e2b_sandbox *sandbox = e2b_add(api_site(call)->e2b, api_tenant(call), session,
                                          &creation->order.terms, creation->idempotency_key);
    e2b_set_timeout(sandbox, creation->order.timeout_s);
    keep_warnings(session, json_object_get(description, "warnings"));
    return sandbox;
}

static void on_opened(void *creation, json_t *answer, const struct err *err)
{
    struct err lost;
    const struct e2b_sandbox *sandbox = err ? NULL : add(creation, answer, &lost);
    if (sandbox)
        e2b_reply_with_sandbox(creation_free(creation), 201, sandbox);
    else
        api_fail(creation_free(creation), err ? err : &lost);
}

/* `template` is as a session's options have it. `snapshot` may be NULL. */
static void open_session(struct creation *creation, const char *template, const char *snapshot)
{
    struct tenant *tenant = api_tenant(creation->call);
    const struct e2b_order *order = &creation->order;
    struct policy *base = tenant_template(tenant, *template ? template : NULL);
    AUTO_POLICY policy = NULL;
    struct err err;
    int rc = base ? e2b_order_policy(order, base, &policy, &err)
                  : err_refuse(&err, ERR_INVALID, "the template %.64s is gone", template);
    struct session_options options = {
        .policy = policy,
        .env = order->env,
        .tags = {order->metadata, .trace_id = api_trace_id(creation->call)},
        .template = template,
        .stated_policy = order->policy};
    struct session_reply reply = {on_opened, creation, options.tags.trace_id};
    if (rc == 0 && snapshot)
        rc = tenant_snapshot_call(
            tenant, (struct snapshot_request){SNAPSHOT_RESTORE, snapshot, options}, reply, &err);
    else if (rc == 0)
        rc = tenant_open_session(tenant, options, reply, &err);
    if (rc < 0)
        on_opened(creation, NULL, &err);
}

static void on_snapshots(void *context, json_t *answer, const struct err *err)
{
    struct creation *creation = context;
    const char *name = creation->order.terms.template;
    const json_t *snapshot = err ? NULL : e2b_choose_snapshot(answer, name);
    struct err missing;
    err_refuse(&missing, ERR_NOT_FOUND,
               "there is no template or snapshot \"%s\": here a template is a policy, which the "
               "operator names under the tenant's `templates`",
               name);
    if (snapshot)
        open_session(creation, member_text(snapshot, "template"),
                     member_text(snapshot, "snapshot_id"));
    else
        on_opened(creation, NULL, err ? err : &missing);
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

static int read_order(struct creation *creation, struct err *err)
{
    const struct api_call *call = creation->call;
    struct e2b_order *order = &creation->order;
    if (e2b_order_read(api_body(call)->json, order, err) < 0)
        return -EINVAL;
    /* Older clients ask for public ports by default, so that only gives what the operator allows.
     */
    if (!service_config(api_site(call)->service)->e2b_public_ports) {
        order->terms.private_ports = true;
        json_object_set_new(order->terms.network, "allowPublicTraffic", json_false());
    }
    return e2b_read_allowed_timeout(call, &order->timeout_s, err);
}

void e2b_route_create(struct api_call *call)
{
    const char *key = http_header(api_head(call), "Idempotency-Key");
    const struct e2b_sandbox *made = find_made_by(call, key);
    if (made) {
        e2b_reply_with_sandbox(call, 201, made);
        return;
    }
    struct creation *creation = mem_alloc(sizeof *creation);
    *creation = (struct creation){call, .idempotency_key = mem_strdup(key)};
    struct err err;
    if (read_order(creation, &err) < 0) {
        on_opened(creation, NULL, &err);
        return;
    }
    const char *template = e2b_template_called(api_tenant(call), creation->order.terms.template);
    if (template)
        open_session(creation, template, NULL);
    else
        e2b_list_snapshots(call, (struct session_reply){on_snapshots, creation});
}

static void on_forked(void *creation, json_t *answer, const struct err *err)
{
    const json_t *forks = json_object_get(answer, "sessions");
    json_auto_t *list = json_array();
    for (size_t i = 0; i < json_array_size(forks); i++) {
        struct err lost;
        const struct e2b_sandbox *sandbox = add(creation, json_array_get(forks, i), &lost);
        json_array_append_new(
            list, sandbox
                      ? json_pack("{so}", "sandbox", e2b_facts_show_with_tokens(e2b_facts(sandbox)))
                      : json_pack("{s{si so}}", "error", "code", api_status_of(&lost), "message",
                                  codec_json_string(lost.text)));
    }
    if (err)
        api_fail(creation_free(creation), err);
    else
        api_reply(creation_free(creation), 201, list);
}

/* A fork goes on exactly as its parent would, with the same random numbers. */
void e2b_route_fork(struct api_call *call)
{
    const struct e2b_sandbox *parent = e2b_find_running(call);
    if (!parent)
        return;
    struct creation *creation = mem_alloc(sizeof *creation);
    *creation = (struct creation){call, {e2b_terms_copy(&e2b_facts(parent)->terms)}};
    struct forking_order order = {e2b_session(parent, NULL), 1};
    struct session_reply reply = {on_forked, creation, api_trace_id(call)};
    struct err err;
    if (e2b_read_allowed_timeout(call, &creation->order.timeout_s, &err) < 0 ||
        e2b_read_number(api_body(call)->json, "count", FORKS_MAX, &order.count, &err) < 0 ||
        tenant_fork_session(api_tenant(call), order, reply, &err) < 0)
        on_forked(creation, NULL, &err);
}
