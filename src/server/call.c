#include "server/call.h"

#include "server/problems.h"
#include "service/bulk.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

struct api_call {
    const struct site *site;
    struct tenant *tenant;
    struct api_target target;
    struct connection *connection;
    const struct http_head *head;
    char trace_id[TAGS_TRACE_ID_SIZE];
    bool accepted;

    api_dialect *dialect; /* may be NULL */

    unsigned use;
    api_reader *read; /* in place of a use */
    void (*handle)(struct api_call *call);
    struct buf text;
    uint64_t claimed_bytes;
    struct body body;
    struct err *read_err;

    int status; /* of a reply that is being encoded */
    char *headers;

    const struct api_hooks *hooks;
    void *state;
};

static struct workers *workers_of(const struct api_call *call)
{
    return service_workers(call->site->service);
}

static void dispose(void *context)
{
    struct api_call *call = context;
    body_free(&call->body);
    buf_free(&call->text);
    free(call->headers);
    free(call->target.session_id);
    free(call->target.file);
    free(call->target.peer_session);
    free(call);
}

static void call_free(struct api_call *call)
{
    if (call->tenant)
        tenant_end_call(call->tenant, call->claimed_bytes);
    if (call->text.len > BULK_BYTES)
        workers_add(workers_of(call), (struct chore){dispose, NULL, call});
    else
        dispose(call);
}

void api_reply_bytes(struct api_call *call, const struct http_reply *reply, struct bytes body)
{
    if (call->connection)
        http_respond(call->connection, reply, body);
    call_free(call);
}

static void on_reply_encoded(void *context, struct buf *text)
{
    struct api_call *call = context;
    struct http_reply reply = {call->status, "application/json", call->headers};
    if (text->overflowed) {
        api_refuse(call, 413, "the result is too large to send: lower limits.output, or stream it");
        return;
    }
    if (call->connection)
        http_respond_taking(call->connection, &reply, text);
    call_free(call);
}

void api_reply_with(struct api_call *call, int status, const char *headers, const json_t *json)
{
    if (!json || !call->connection) {
        api_reply_bytes(call, &(struct http_reply){status, NULL, headers}, bytes_of(""));
        return;
    }
    call->hooks = NULL;
    call->status = status;
    call->headers = mem_strdup(headers);
    bulk_encode(workers_of(call), json, HTTP_REPLY_MAX, on_reply_encoded, call);
}

void api_reply(struct api_call *call, int status, const json_t *json)
{
    api_reply_with(call, status, NULL, json);
}

void api_problem(struct api_call *call, int status, const char *headers, const char *detail)
{
    if (call->connection && call->dialect)
        problems_count(call->site->problems, status);
    if (call->connection)
        (call->dialect ? call->dialect : http_problem)(call->connection, status, headers, detail);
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
    if (status == 401 && call->connection)
        problems_log_stranger(call->site->problems, call->connection, detail.text);
    if (status == 429)
        snprintf(headers, sizeof headers, "Retry-After: %u\r\n", tenant_throttle(call->tenant));
    api_problem(call, status, headers, detail.text);
}

int api_status_of(const struct err *err)
{
    static const int statuses[] = {
        [ERR_INTERNAL] = 503, [ERR_SHORTAGE] = 503,  [ERR_STOPPING] = 503,
        [ERR_INVALID] = 400,  [ERR_FORBIDDEN] = 403, [ERR_NOT_FOUND] = 404,
        [ERR_BUSY] = 409,     [ERR_TOO_LARGE] = 413, [ERR_QUOTA] = 429,
    };
    return statuses[err->kind];
}

void api_fail(struct api_call *call, const struct err *err)
{
    /* Clients send again on Retry-After, so it goes only with answers after which nothing ran. */
    if (err->kind == ERR_SHORTAGE)
        problems_log_shortage(call->site->problems, err->text);
    if (err->kind == ERR_STOPPING || err->kind == ERR_SHORTAGE)
        api_problem(call, 503, "Retry-After: 1\r\n", err->text);
    else
        api_refuse(call, api_status_of(err), "%s", err->text);
}

void api_finish(struct api_call *call, bool whole)
{
    if (call->connection && whole)
        http_end(call->connection);
    else if (call->connection)
        http_abort(call->connection);
    call_free(call);
}

static void on_line_encoded(void *context, struct buf *text)
{
    struct api_call *call = context;
    bool whole = !text->overflowed && buf_add_text(text, "\n") == 0;
    if (call->connection && whole)
        http_send_taking(call->connection, text);
    api_finish(call, whole);
}

void api_finish_with(struct api_call *call, const json_t *line)
{
    call->hooks = NULL;
    bulk_encode(workers_of(call), line, HTTP_REPLY_MAX, on_line_encoded, call);
}

/* Claims room for a body of `len` bytes, or refuses the call. */
static bool claim_room(struct api_call *call, uint64_t len)
{
    struct err err;
    int rc = tenant_claim(call->tenant, &call->claimed_bytes, len, &err);
    if (rc < 0)
        api_fail(call, &err);
    return rc == 0;
}

static void collect_piece(struct api_call *call, struct bytes data)
{
    if (claim_room(call, call->text.len + data.len))
        buf_add(&call->text, data.data, data.len);
}

static void read_body(void *context)
{
    struct api_call *call = context;
    struct err err;
    if ((call->read && call->read(buf_bytes(&call->text), &call->body.json, &err) < 0) ||
        (call->use && body_read(&call->text, call->use, &call->body, &err) < 0))
        call->read_err = (struct err *)mem_copy(&err, sizeof err);
}

static void on_body_read(void *context)
{
    struct api_call *call = context;
    AUTO_FREE struct err *err = mem_take(&call->read_err);
    call->body.request.tags.trace_id = api_trace_id(call);
    if (!call->connection)
        call_free(call);
    else if (err)
        api_fail(call, err);
    else if (tenant_is_removed(call->tenant))
        api_refuse(call, 401, "the tenant has been removed");
    else
        call->handle(call);
}

static void collect_end(struct api_call *call)
{
    call->hooks = NULL;
    if (call->text.len > BULK_BYTES) {
        workers_add(workers_of(call), (struct chore){read_body, on_body_read, call});
    } else {
        read_body(call);
        on_body_read(call);
    }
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

void api_accept(struct api_call *call, const struct api_hooks *hooks, void *state)
{
    call->hooks = hooks;
    call->state = state;
    if (call->accepted)
        return;
    call->accepted = true;
    http_accept(call->connection,
                &(struct http_hooks){on_piece, on_end, on_drained, on_closed, call});
}

void api_hold(struct api_call *call, void *state)
{
    api_accept(call, NULL, state);
    http_pause_body(call->connection, true);
}

bool api_release(struct api_call *call)
{
    if (call->connection) {
        http_pause_body(call->connection, false);
        return true;
    }
    call_free(call);
    return false;
}

void api_collect(struct api_call *call, enum body_use use, void (*handle)(struct api_call *call))
{
    static const struct api_hooks collecting = {collect_piece, collect_end, NULL, call_free};
    const char *type = http_header(call->head, "Content-Type");
    call->use = use;
    if (use && call->site->private)
        call->use |=
            BODY_PRIVATE | (type && strcmp(type, BODY_ATTACHED_TYPE) == 0 ? BODY_ATTACHED : 0);
    call->handle = handle;
    call->text = buf_with_max(call->head->chunked ? SIZE_MAX / 2 : call->head->length);
    if (claim_room(call, call->head->length))
        api_accept(call, &collecting, NULL);
}

void api_collect_json(struct api_call *call, api_reader *read,
                      void (*handle)(struct api_call *call))
{
    call->read = read;
    api_collect(call, 0, handle);
}

void api_speak(struct api_call *call, api_dialect *dialect)
{
    call->dialect = dialect;
}

struct api_call *api_new(const struct site *site, struct connection *connection,
                         const struct http_head *head)
{
    struct api_call *call = mem_alloc(sizeof *call);
    *call = (struct api_call){.site = site, .connection = connection, .head = head};
    tags_read_traceparent(http_header(head, "traceparent"), call->trace_id);
    return call;
}

int api_identify(struct api_call *call, struct tenant *tenant, struct api_target *target,
                 struct err *err)
{
    call->tenant = tenant;
    call->target = *target;
    *target = (struct api_target){0};
    http_charge_to(call->connection, tenant_buffered_bytes(tenant));
    return tenant_begin_call(tenant, err);
}

const char *api_token(const struct api_call *call)
{
    const char *authorization = http_header(call->head, "Authorization");
    if (!authorization || strncasecmp(authorization, "Bearer ", 7) != 0)
        return NULL;
    return authorization + 7 + strspn(authorization + 7, " ");
}

const char *api_trace_id(const struct api_call *call)
{
    return call->trace_id[0] ? call->trace_id : NULL;
}

struct session_reply api_session_reply(struct api_call *call,
                                       void (*done)(void *call, json_t *answer,
                                                    const struct err *err))
{
    return (struct session_reply){done, call, api_trace_id(call)};
}

char *api_query(struct api_call *call, const char *name)
{
    char *value = http_unescape(http_query_value(call->head->query, name), true);
    if (!value)
        api_refuse(call, 400, "'%s' has a NUL or a bad percent escape", name);
    return value;
}

struct session *api_find_session(struct api_call *call)
{
    struct err err;
    struct session *session = tenant_find_session(call->tenant, call->target.session_id, &err);
    if (!session)
        api_fail(call, &err);
    return session;
}

const struct site *api_site(const struct api_call *call)
{
    return call->site;
}

struct tenant *api_tenant(const struct api_call *call)
{
    return call->tenant;
}

const struct api_target *api_target(const struct api_call *call)
{
    return &call->target;
}

struct connection *api_connection(const struct api_call *call)
{
    return call->connection;
}

const struct http_head *api_head(const struct api_call *call)
{
    return call->head;
}

const struct body *api_body(const struct api_call *call)
{
    return &call->body;
}

const struct buf *api_text(const struct api_call *call)
{
    return &call->text;
}

void *api_state(const struct api_call *call)
{
    return call->state;
}
