#include "server/api.h"

#include "base/text.h"
#include "server/replica.h"
#include "server/routes.h"
#include "service/jobs.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* Requests that a tenant may have open beyond its runs: cancels, files, bodies on their way. */
#define SPARE_CALLS 64

static void call_free(struct api_call *call)
{
    if (call->tenant) {
        call->tenant->open_calls--;
        call->tenant->buffered_bytes -= call->charged_bytes;
    }
    body_free(&call->body);
    json_decref(call->json);
    buf_free(&call->text);
    free(call->session_id);
    free(call->file);
    free(call->peer_session);
    free(call);
}

void api_reply_bytes(struct api_call *call, const struct http_reply *reply, struct bytes body)
{
    if (call->connection)
        http_respond(call->connection, reply, body);
    call_free(call);
}

void api_reply(struct api_call *call, int status, const json_t *json)
{
    AUTO_BUF text = buf_with_max(HTTP_REPLY_MAX);
    if (json && call->connection && codec_add_json(&text, json) < 0)
        api_refuse(call, 413, "the result is too large to send: lower limits.output, or stream it");
    else
        api_reply_bytes(call, &(struct http_reply){status, json ? "application/json" : NULL},
                        buf_bytes(&text));
}

static void send_problem(struct api_call *call, int status, const char *headers, const char *detail)
{
    if (status == 429)
        call->tenant->metrics.throttled++;
    if (call->connection)
        http_problem(call->connection, status, headers, detail);
    call_free(call);
}

void api_refuse(struct api_call *call, int status, const char *format, ...)
{
    struct err detail;
    va_list args;
    va_start(args, format);
    vsnprintf(detail.text, sizeof detail.text, format, args);
    va_end(args);
    char headers[64] = "";
    if (status == 401)
        snprintf(headers, sizeof headers, "WWW-Authenticate: Bearer realm=\"fumehood\"\r\n");
    if (status == 429)
        snprintf(headers, sizeof headers, "Retry-After: %u\r\n", job_retry_seconds(call->tenant));
    send_problem(call, status, headers, detail.text);
}

static int api_status_of(int code)
{
    static const struct {
        int code, status;
    } statuses[] = {
        {EINVAL, 400},  {EPERM, 403}, {EACCES, 403}, {ENOENT, 404}, {ESRCH, 404},  {ECANCELED, 404},
        {ENOTDIR, 404}, {EBUSY, 409}, {E2BIG, 413},  {ENOSPC, 413}, {EAGAIN, 429},
    };
    for (size_t i = 0; i < COUNT_OF(statuses); i++)
        if (statuses[i].code == -code)
            return statuses[i].status;
    return 503;
}

void api_fail(struct api_call *call, int code, const struct err *err)
{
    /* Clients send again on Retry-After, so it goes only with answers after which nothing ran. */
    if (code == -ESHUTDOWN)
        send_problem(call, 503, "Retry-After: 1\r\n", err->text);
    else
        api_refuse(call, api_status_of(code), "%s", err->text);
}

void api_finish(struct api_call *call, bool whole)
{
    if (call->connection && whole)
        http_end(call->connection);
    else if (call->connection)
        http_abort(call->connection);
    call_free(call);
}

/* Claims room for a body of `len` bytes, or refuses the call. */
static bool claim_room(struct api_call *call, uint64_t len)
{
    char size[TEXT_AMOUNT_SIZE];
    struct tenant *tenant = call->tenant;
    uint64_t max = call->server->config.max_body_bytes, room = tenant->quota.max_buffered_bytes;
    if (len && len <= call->charged_bytes)
        return true;
    if (len > max || len > room) {
        api_refuse(call, 413, "a request's body may have %s",
                   text_size(size, max < room ? max : room));
        return false;
    }
    if (tenant->buffered_bytes + len - call->charged_bytes > room) {
        api_refuse(call, 429, "your open requests and unread replies may have %s in all",
                   text_size(size, room));
        return false;
    }
    tenant->buffered_bytes += len - call->charged_bytes;
    call->charged_bytes = len;
    return true;
}

static void collect_piece(struct api_call *call, struct bytes data)
{
    if (claim_room(call, call->text.len + data.len))
        buf_add(&call->text, data.data, data.len);
}

static int read_body(struct api_call *call, struct err *err)
{
    unsigned use = call->route->use | (call->server->options->private ? BODY_PRIVATE : 0);
    int rc = body_parse_json(buf_bytes(&call->text), &call->json, err);
    buf_free(&call->text);
    return rc < 0 ? rc : body_read(call->json, use, &call->body, err);
}

static void collect_end(struct api_call *call)
{
    struct err err;
    call->hooks = NULL;
    int rc = call->route->use ? read_body(call, &err) : 0;
    if (rc < 0)
        api_fail(call, rc, &err);
    else if (!call->tenant->config)
        api_refuse(call, 401, "the tenant has been removed");
    else
        call->route->handle(call);
}

static void on_piece(void *context, struct bytes data)
{
    struct api_call *call = context;
    if (call->hooks && call->hooks->piece)
        call->hooks->piece(call, data);
}

static void on_end(void *context)
{
    struct api_call *call = context;
    if (call->hooks && call->hooks->end)
        call->hooks->end(call);
}

static void on_drained(void *context)
{
    struct api_call *call = context;
    if (call->hooks && call->hooks->drained)
        call->hooks->drained(call);
}

static void on_closed(void *context)
{
    struct api_call *call = context;
    call->connection = NULL;
    call->head = NULL;
    if (call->hooks && call->hooks->gone)
        call->hooks->gone(call);
}

void api_accept(struct api_call *call, const struct api_hooks *hooks)
{
    call->hooks = hooks;
    http_accept(call->connection,
                &(struct http_hooks){on_piece, on_end, on_drained, on_closed, call});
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
        struct bytes *part = text_starts(pattern, "{file}") ? file : session;
        *part = (struct bytes){path, strcspn(path, part == file ? "" : "/")};
        if (!part->len)
            return false;
        path += part->len;
        pattern = strchr(pattern, '}') + 1;
    }
    return !*path;
}

/* Sets the call's route, session and file, or refuses it. */
static bool find_route(struct api_call *call)
{
    const struct http_head *head = call->head;
    bool is_head = strcmp(head->method, "HEAD") == 0;
    AUTO_BUF allowed = buf_with_max(256);
    struct bytes session, file;
    for (const struct route *route = routes; route->path; route++) {
        if (!path_fits(route->path, head->path, &session, &file))
            continue;
        if (strcmp(route->method, head->method) != 0 && !(is_head && (route->flags & ROUTE_OPEN))) {
            buf_printf(&allowed, "%s%s", allowed.len ? ", " : "Allow: ", route->method);
            continue;
        }
        call->route = route;
        call->session_id = session.data ? http_unescape(session, false) : NULL;
        call->file = file.data ? http_unescape(file, false) : NULL;
        if (!session.data == !call->session_id && !file.data == !call->file)
            return true;
        api_refuse(call, 400, "the path has a NUL or a bad percent escape");
        return false;
    }
    if (allowed.len && buf_add_text(&allowed, "\r\n") == 0)
        send_problem(call, 405, allowed.data, "this route does not take that method");
    else
        api_refuse(call, 404, "there is no such route; /openapi.json lists them");
    return false;
}

/* Browsers send an Origin, and a page that is not on the list must not make us run code. */
static bool check_origin(struct api_call *call)
{
    const char *origin = http_header(call->head, "Origin");
    const struct strlist *allowed = &call->server->config.allowed_origins;
    for (size_t i = 0; origin && i < allowed->count; i++)
        if (strcasecmp(origin, allowed->items[i]) == 0)
            return true;
    if (origin)
        api_refuse(call, 403, "the request's Origin is not in server.allowed_origins");
    return !origin;
}

static bool authenticate(struct api_call *call)
{
    const char *authorization = http_header(call->head, "Authorization");
    call->tenant = tenant_authenticate(call->server, authorization);
    if (!call->tenant && (call->session_id || call->route->handle == route_mcp))
        call->tenant = replica_authenticate(call->server, authorization, &call->peer_session);
    if (call->tenant) {
        call->tenant->open_calls++;
        http_charge_to(call->connection, &call->tenant->buffered_bytes);
    }
    bool out_of_scope =
        call->peer_session && call->session_id && strcmp(call->peer_session, call->session_id) != 0;
    if (call->tenant && !out_of_scope)
        return true;
    api_refuse(call, 401, "%s",
               authorization ? "the token is not valid" : "send Authorization: Bearer TOKEN");
    return false;
}

static int check_quotas(const struct api_call *call, struct err *err)
{
    const struct quota *quota = &call->tenant->quota;
    if (call->tenant->open_calls > quota->max_concurrent + quota->max_queued + SPARE_CALLS)
        return err_set(err, -EAGAIN, "too many of your requests are open");
    bool is_ours = !replica_is_elsewhere(call, call->session_id);
    return is_ours && (call->route->flags & ROUTE_RUNS) ? job_check(call->tenant, err) : 0;
}

/* All that can be refused from the head alone is refused here, before the body is read. */
static void admit(struct api_call *call)
{
    static const struct api_hooks collecting = {collect_piece, collect_end, NULL, call_free};
    struct err err;
    int rc = check_quotas(call, &err);
    if (rc < 0)
        api_fail(call, rc, &err);
    else if (replica_is_elsewhere(call, call->session_id))
        replica_forward(call, call->session_id, NULL);
    else if (call->route->flags & ROUTE_STREAMED)
        call->route->handle(call);
    else if (claim_room(call, call->head->length))
        api_accept(call, &collecting);
}

void api_request(void *server, struct connection *connection, const struct http_head *head)
{
    struct api_call *call = mem_alloc(sizeof *call);
    *call = (struct api_call){.server = server, .connection = connection, .head = head};
    call->text = buf_with_max(head->chunked ? SIZE_MAX / 2 : head->length);
    if (!find_route(call) || !check_origin(call))
        return;
    if (call->route->flags & ROUTE_OPEN)
        call->route->handle(call);
    else if (authenticate(call))
        admit(call);
}
