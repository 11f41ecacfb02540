#include "e2b/door.h"

#include "base/text.h"
#include "e2b/port_heads.h"
#include "e2b/refusals.h"
#include "e2b/route_port.h"
#include "e2b/routes.h"
#include "e2b/sandbox.h"
#include "e2b/signature.h"
#include "e2b/wire.h"

#include <stdio.h>
#include <string.h>

#define DAEMON_PORT 49983
#define INTERPRETER_PORT 49999

struct destination {
    char id[CODEC_UUID_SIZE + 1]; /* with room to tell one that is too long; "" if it names none */
    uint16_t port;
};

static void proceed(struct api_call *call, const struct route *route)
{
    if (route->flags & ROUTE_STREAMED)
        route->handle(call);
    else
        api_collect_json(call, route->flags & E2B_ENVELOPED ? e2b_read_enveloped : e2b_read_json,
                         route->handle);
}

static void on_found(void *call, struct e2b_sandbox *sandbox, const struct err *err)
{
    if (!api_release(call))
        return;
    if (sandbox)
        proceed(call, api_state(call));
    else
        api_fail(call, err);
}

/* A sandbox that has ended must not look like a missing file. */
static void on_resumed(void *call, struct e2b_sandbox *sandbox, const struct err *err)
{
    if (sandbox || err->kind != ERR_NOT_FOUND)
        on_found(call, sandbox, err);
    else if (api_release(call))
        e2b_refuse_gone(call, api_target(call)->session_id);
}

/* For the control API, one that does not run is looked for among the paused. */
static void find_sandbox(struct api_call *call, const struct route *route, bool is_control)
{
    struct e2b *e2b = api_site(call)->e2b;
    const char *id = api_target(call)->session_id;
    const struct e2b_sandbox *known = id ? e2b_find(e2b, id) : NULL;
    bool is_own = known && e2b_tenant(known) == api_tenant(call);
    bool runs = is_own && e2b_session(known, NULL) && !e2b_facts(known)->paused;
    bool wakes = is_own && e2b_facts(known)->terms.auto_resume && !(route->flags & E2B_PASSIVE);
    if (!id || runs || (!is_control && !wakes)) {
        proceed(call, route);
        return;
    }
    api_hold(call, (void *)route);
    e2b_ask(e2b, api_tenant(call), is_control ? PAUSED_DESCRIBE : PAUSED_RESUME, id,
            (struct e2b_reply){is_control ? on_found : on_resumed, call, api_trace_id(call)});
}

static void admit(struct api_call *call, const struct route *route, struct tenant *tenant,
                  struct api_target *target, bool is_control)
{
    struct err err;
    int rc = api_identify(call, tenant, target, &err);
    if (rc == 0 && (route->flags & ROUTE_RUNS))
        rc = tenant_check(tenant, &err);
    if (rc < 0)
        api_fail(call, &err);
    else
        find_sandbox(call, route, is_control);
}

static void take_control(struct api_call *call)
{
    const struct http_head *head = api_head(call);
    const char *key = http_header(head, "X-API-Key"), *missing = e2b_not_offered(head);
    struct tenant *tenant =
        service_authenticate(api_site(call)->service, key ? key : api_token(call));
    CLEANUP(router_free_target) struct api_target target = {0};
    const struct route *route;
    if (!tenant)
        api_refuse(call, 401,
                   "the API key is not a token of this server; see `fumehood token --e2b`");
    else if (missing)
        api_refuse(call, E2B_STATUS_NOT_OFFERED, "fumehood does not offer %s", missing);
    else if ((route = router_find(e2b_control_routes, call, &target)) && router_check_origin(call))
        admit(call, route, tenant, &target, true);
}

/* NULL after refusing the call. */
static struct e2b_sandbox *find_by_signature(struct api_call *call, const struct destination *to)
{
    const struct http_head *head = api_head(call);
    struct signature signature;
    struct err err = {"the signature is not valid, or its sandbox has ended"};
    if (signature_read(head->query, strcmp(head->method, "POST") == 0, e2b_now_us() / 1000000,
                       &signature, &err) == 0)
        for (struct e2b_sandbox *each = NULL; (each = e2b_next(api_site(call)->e2b, each));)
            if (signature_is_by(&signature, e2b_facts(each)->access_token) &&
                (!*to->id || strcmp(to->id, e2b_facts(each)->id) == 0))
                return each;
    api_refuse(call, 401, "%s", err.text);
    return NULL;
}

static bool has_token(const struct api_call *call, const struct e2b_facts *facts, unsigned flags)
{
    const struct http_head *head = api_head(call);
    return e2b_token_is(facts->access_token, http_header(head, "X-Access-Token")) ||
           ((flags & E2B_TRAFFIC_TOKEN) &&
            e2b_token_is(facts->traffic_token, http_header(head, E2B_TRAFFIC_HEADER)));
}

/* NULL after refusing the call. */
static struct e2b_sandbox *find_by_token(struct api_call *call, const struct destination *to,
                                         unsigned flags)
{
    struct e2b_sandbox *sandbox = e2b_find(api_site(call)->e2b, to->id);
    if (!sandbox && *to->id)
        e2b_refuse_gone(call, to->id);
    else if (!sandbox || !has_token(call, e2b_facts(sandbox), flags))
        api_refuse(call, 401, "the request lacks this sandbox's access token");
    else if (router_check_origin(call))
        return sandbox;
    return NULL;
}

static void take_service(struct api_call *call, const struct route *routes,
                         const struct destination *to)
{
    const struct http_head *head = api_head(call);
    CLEANUP(router_free_target) struct api_target target = {0};
    const struct route *route = router_find(routes, call, &target);
    if (!route)
        return;
    if (strchr(route->path, '.'))
        api_speak(call, route->flags & E2B_ENVELOPED ? e2b_refuse_stream : e2b_refuse_call);
    bool is_signed = (route->flags & E2B_SIGNED) && http_query_value(head->query, "signature").data;
    const struct e2b_sandbox *sandbox =
        is_signed ? find_by_signature(call, to) : find_by_token(call, to, route->flags);
    AUTO_FREE char *user = sandbox ? api_query(call, "username") : NULL;
    struct err err;
    if (!user)
        return;
    target.session_id = mem_strdup(e2b_facts(sandbox)->id);
    if (e2b_check_user(http_header(head, "Authorization"), user, &err) < 0)
        api_fail(call, &err);
    else
        admit(call, route, e2b_tenant(sandbox), &target, false);
}

/* A page's Origin is for the server inside to judge. */
static void take_port(struct api_call *call, const struct destination *to)
{
    static const struct route route = {.handle = e2b_route_port, .flags = ROUTE_STREAMED};
    const struct e2b_sandbox *sandbox = e2b_find(api_site(call)->e2b, to->id);
    if (!sandbox) {
        e2b_refuse_gone(call, to->id);
        return;
    }
    const struct e2b_facts *facts = e2b_facts(sandbox);
    bool is_public =
        service_config(api_site(call)->service)->e2b_public_ports && !facts->terms.private_ports;
    if (!is_public &&
        !e2b_token_is(facts->traffic_token, http_header(api_head(call), E2B_TRAFFIC_HEADER))) {
        api_refuse(call, 403,
                   "this port needs the sandbox's traffic token, as " E2B_TRAFFIC_HEADER);
        return;
    }
    CLEANUP(router_free_target)
    struct api_target target = {mem_strdup(facts->id), mem_printf("%u", to->port)};
    admit(call, &route, e2b_tenant(sandbox), &target, false);
}

/* False if it is for the control API, or for none of this protocol. Old clients name their sandbox
 * in calls to that API too. */
static bool find_destination(const struct http_head *head, struct destination *to)
{
    if (e2b_read_host(http_header(head, "Host"), &to->port, to->id))
        return true;
    const char *id = http_header(head, "E2b-Sandbox-Id"),
               *port = http_header(head, "E2b-Sandbox-Port");
    to->port = DAEMON_PORT;
    snprintf(to->id, sizeof to->id, "%s", id ? id : "");
    if (id && port && !e2b_read_port(bytes_of(port), &to->port))
        return false;
    if (e2b_is_control_path(head->path) && (to->port == DAEMON_PORT || !id))
        return false;
    return id || strcmp(head->path, "/files") == 0;
}

static bool take(struct e2b *e2b, struct connection *connection, const struct http_head *head)
{
    struct destination to;
    bool is_for_a_sandbox = find_destination(head, &to);
    if (!is_for_a_sandbox && !e2b_is_control_path(head->path))
        return false;
    struct api_call *call = api_new(e2b_site(e2b), connection, head);
    api_speak(call, e2b_refuse_plainly);
    if (!is_for_a_sandbox)
        take_control(call);
    else if (to.port == DAEMON_PORT)
        take_service(call, e2b_daemon_routes, &to);
    else if (to.port == INTERPRETER_PORT)
        take_service(call, e2b_interpreter_routes, &to);
    else
        take_port(call, &to);
    return true;
}

const struct server_e2b e2b_door = {e2b_new, take, e2b_free};
