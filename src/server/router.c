#include "server/router.h"

#include "base/text.h"
#include "server/forward.h"
#include "server/replica.h"
#include "server/whereabouts.h"

#include <string.h>

void router_free_target(struct api_target *target)
{
    free(target->session_id);
    free(target->file);
    free(target->peer_session);
}

/* The parts that it gives are still encoded. */
static bool path_fits(const char *pattern, const char *path, struct bytes *session,
                      struct bytes *file)
{
    *session = *file = (struct bytes){0};
    while (*pattern) {
        if (*pattern != '{') {
            if (*pattern++ != *path++)
                return false;
            continue;
        }
        struct bytes *part = text_starts(pattern, "{session}") ? session : file;
        *part = (struct bytes){path, strcspn(path, text_starts(pattern, "{file}") ? "" : "/")};
        if (!part->len)
            return false;
        path += part->len;
        pattern = strchr(pattern, '}') + 1;
    }
    return !*path;
}

const struct route *router_find(const struct route *routes, struct api_call *call,
                                struct api_target *target)
{
    const struct http_head *head = api_head(call);
    const char *method = strcmp(head->method, "HEAD") == 0 ? "GET" : head->method;
    AUTO_BUF allowed = buf_with_max(256);
    struct bytes session, file;
    for (const struct route *route = routes; route->path; route++) {
        if (!path_fits(route->path, head->path, &session, &file))
            continue;
        if (strcmp(route->method, method) != 0) {
            buf_printf(&allowed, "%s%s", allowed.len ? ", " : "Allow: ",
                       strcmp(route->method, "GET") == 0 ? "GET, HEAD" : route->method);
            continue;
        }
        target->session_id = session.data ? http_unescape(session, false) : NULL;
        target->file = file.data ? http_unescape(file, false) : NULL;
        if (!session.data == !target->session_id && !file.data == !target->file)
            return route;
        api_refuse(call, 400, "the path has a NUL or a bad percent escape");
        return NULL;
    }
    if (allowed.len && buf_add_text(&allowed, "\r\n") == 0)
        api_problem(call, 405, allowed.data, "this route does not take that method");
    else
        api_refuse(call, 404, "there is no such route; /openapi.json lists them");
    return NULL;
}

/* Browsers send an Origin, and a page that is not on the list must not make us run code. */
bool router_check_origin(struct api_call *call)
{
    const char *origin = http_header(api_head(call), "Origin");
    const struct strlist *allowed = &service_config(api_site(call)->service)->allowed_origins;
    for (size_t i = 0; origin && i < allowed->count; i++)
        if (strcasecmp(origin, allowed->items[i]) == 0)
            return true;
    if (origin)
        api_refuse(call, 403, "the request's Origin is not in server.allowed_origins");
    return !origin;
}

/* NULL after refusing the call. */
static struct tenant *authenticate(struct api_call *call, const struct route *route,
                                   struct api_target *target)
{
    const struct site *site = api_site(call);
    const char *authorization = http_header(api_head(call), "Authorization");
    const char *why = authorization ? "the token is not valid" : "send Authorization: Bearer TOKEN";
    struct tenant *tenant = service_authenticate(site->service, api_token(call));
    if (!tenant && (target->session_id || (route->flags & ROUTE_SESSION_IN_BODY)))
        tenant = replica_authenticate(site->replica, authorization, &target->peer_session, &why);
    bool out_of_scope = target->peer_session && target->session_id &&
                        strcmp(target->peer_session, target->session_id) != 0;
    if (tenant && !out_of_scope)
        return tenant;
    api_refuse(call, 401, "%s", why);
    return NULL;
}

/* A single run is on the replica that its id names. */
static bool pass_run_on(struct api_call *call)
{
    const struct api_target *target = api_target(call);
    union address address;
    AUTO_FREE char *pass = target->peer_session
                               ? NULL
                               : replica_pass_for(api_site(call)->replica, api_tenant(call),
                                                  target->session_id, NULL, &address);
    if (pass)
        forward_start(call, &address, pass, NULL);
    return pass;
}

static void serve(struct api_call *call, const void *context)
{
    const struct route *route = context;
    struct err err;
    if ((route->flags & ROUTE_RUNS) && tenant_check(api_tenant(call), &err) < 0)
        api_fail(call, &err);
    else if (route->flags & ROUTE_STREAMED)
        route->handle(call);
    else
        api_collect(call, route->use, route->handle);
}

static void admit(struct api_call *call, const struct route *route, struct api_target *target)
{
    struct tenant *tenant = authenticate(call, route, target);
    if (!tenant)
        return;
    struct err err;
    int rc = api_identify(call, tenant, target, &err);
    struct whereabouts_order order = {api_target(call)->session_id,
                                      !(route->flags & ROUTE_LEAVES_PAUSED), NULL, serve, route};
    if (rc < 0)
        api_fail(call, &err);
    else if (order.session_id && text_starts(route->path, "/v1/sessions/"))
        whereabouts_find(call, &order);
    else if (!order.session_id || !pass_run_on(call))
        serve(call, route);
}

void router_take(const struct route *routes, const struct site *site, struct connection *connection,
                 const struct http_head *head)
{
    struct api_call *call = api_new(site, connection, head);
    CLEANUP(router_free_target) struct api_target target = {0};
    const struct route *route = router_find(routes, call, &target);
    if (!route || !router_check_origin(call))
        return;
    if (route->flags & ROUTE_OPEN)
        route->handle(call);
    else
        admit(call, route, &target);
}
