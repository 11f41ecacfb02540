/* One request, from its head to its answer.
 *
 * A call lasts until its handler answers it, even if the client is gone by then. Each function that
 * answers frees it. */
#pragma once

#include "http/listener.h"
#include "server/body.h"
#include "service/service.h"

struct api_call;

/* What routes are served from. The server owns it, and they only read it. */
struct site {
    struct event_base *events;
    struct service *service;
    struct http *http;
    struct mcp *mcp;         /* NULL on a private server */
    struct replica *replica; /* NULL on a server that is on its own */
    struct tls_front *tls;   /* NULL without a certificate */
    struct problems *problems;
    struct live_runs *live_runs;
    struct e2b *e2b;
    bool private;
    bool leaving; /* it is no longer ready */
};

/* The parts of a request's path, decoded; and for another replica, the one session that its pass is
 * for. Any may be NULL. */
struct api_target {
    char *session_id;
    char *file; /* or the id of whatever else it names, such as a change set */
    char *peer_session;
};

/* Any may be NULL. */
struct api_hooks {
    void (*piece)(struct api_call *call, struct bytes data);
    void (*end)(struct api_call *call);
    void (*drained)(struct api_call *call);
    /* The client is gone. The handler must still answer, now or later. */
    void (*gone)(struct api_call *call);
};

struct api_call *api_new(const struct site *site, struct connection *connection,
                         const struct http_head *head);
/* Takes over the strings. Fails as
 * tenant_begin_call() does. */
int api_identify(struct api_call *call, struct tenant *tenant, struct api_target *target,
                 struct err *err);
/* Reads the whole body, and then calls `handle`; or refuses the call. With a `use` it is read for
 * api_body(). */
void api_collect(struct api_call *call, enum body_use use, void (*handle)(struct api_call *call));
/* The same for another protocol, whose `read` makes the body's `json`, on any thread. */
typedef int api_reader(struct bytes text, json_t **out, struct err *err);
void api_collect_json(struct api_call *call, api_reader *read,
                      void (*handle)(struct api_call *call));
/* Has its refusals written as another protocol writes them, and not by http_problem(). */
typedef void api_dialect(struct connection *connection, int status, const char *headers,
                         const char *detail);
void api_speak(struct api_call *call, api_dialect *dialect);
/* For a handler that does not answer at once. If the body is still to come, `hooks` get it. */
void api_accept(struct api_call *call, const struct api_hooks *hooks, void *state);
/* For work that comes before the body: holds that back until api_release(), which says whether the
 * client is still there. If not, the call has been freed. */
void api_hold(struct api_call *call, void *state);
bool api_release(struct api_call *call);

const struct site *api_site(const struct api_call *call);
struct tenant *api_tenant(const struct api_call *call);
const struct api_target *api_target(const struct api_call *call);
/* Both are NULL once the client is gone. */
struct connection *api_connection(const struct api_call *call);
const struct http_head *api_head(const struct api_call *call);
/* The token of `Authorization: Bearer`, or NULL. */
const char *api_token(const struct api_call *call);
/* From its `traceparent`, or NULL. It lasts as long as the call. */
const char *api_trace_id(const struct api_call *call);
/* A reply whose context is the call, for what is recorded under its trace. */
struct session_reply api_session_reply(struct api_call *call,
                                       void (*done)(void *call, json_t *answer,
                                                    const struct err *err));
const struct body *api_body(const struct api_call *call);
/* The body as it came, on a route of BODY_ANY_JSON. */
const struct buf *api_text(const struct api_call *call);
void *api_state(const struct api_call *call);
/* A parameter of the query, for the caller to free: "" if it is absent, or NULL after refusing the
 * call. */
char *api_query(struct api_call *call, const char *name);
/* The session that the path names, or NULL after refusing the call. */
struct session *api_find_session(struct api_call *call);

/* `json` may be NULL. A large one is encoded later, so it must not be changed. */
void api_reply(struct api_call *call, int status, const json_t *json);
/* The same with `headers`, which are whole lines or NULL. */
void api_reply_with(struct api_call *call, int status, const char *headers, const json_t *json);
void api_reply_bytes(struct api_call *call, const struct http_reply *reply, struct bytes body);
/* `headers` are whole lines. */
void api_problem(struct api_call *call, int status, const char *headers, const char *detail);
void api_refuse(struct api_call *call, int status, const char *format, ...) PRINTF_LIKE(3, 4);
int api_status_of(const struct err *err);
/* Refuses with the status that the error's kind stands for. */
void api_fail(struct api_call *call, const struct err *err);
/* Ends a reply that the handler sent in parts; `whole` is false if it had to break off. */
void api_finish(struct api_call *call, bool whole);
/* Ends a reply of JSON lines with this one. */
void api_finish_with(struct api_call *call, const json_t *line);
