#include "e2b/route_port.h"

#include "base/fd.h"
#include "e2b/port_heads.h"
#include "e2b/sandbox.h"
#include "e2b/wire.h"
#include "http/body.h"
#include "io/loop.h"
#include "io/tcp.h"
#include "server/inflow.h"

#include <string.h>
#include <unistd.h>

#define PIECE_SIZE (64 * KIB)

struct relay {
    struct api_call *call;
    uint16_t port;
    struct buf request; /* its head, until there is somewhere to send it */
    struct errand *errand;
    int fd;
    struct inflow *inflow;
    struct event *readable;

    struct buf unread;
    enum { AWAITING_HEAD, IN_BODY, UPGRADED } phase;
    struct http_body body;
};

static struct api_call *relay_free(struct relay *relay)
{
    struct api_call *call = relay->call;
    errand_cancel(relay->errand);
    inflow_free(relay->inflow);
    loop_drop(&relay->readable);
    fd_close(&relay->fd);
    buf_free(&relay->request);
    buf_free(&relay->unread);
    free(relay);
    return call;
}

static void break_off(struct relay *relay)
{
    uint16_t port = relay->port;
    if (relay->phase == AWAITING_HEAD)
        api_refuse(relay_free(relay), 502, "the server on port %u gave no reply in HTTP", port);
    else
        api_finish(relay_free(relay), false);
}

static void upgrade(struct relay *relay, const struct port_reply *reply)
{
    struct connection *connection = api_connection(relay->call);
    AUTO_BUF head = buf_with_max(HTTP_LONGEST_HEAD);
    http_write_status(&head, 101, NULL);
    buf_printf(&head, "Connection: Upgrade\r\n%s\r\n", buf_text(&reply->fields));
    http_begin_relay(connection);
    http_send(connection, buf_bytes(&head));
    http_upgrade_raw(connection);
    relay->phase = UPGRADED;
    relay->body = http_body_of((struct http_framing){HTTP_UNTIL_CLOSE});
}

/* Each returns the bytes used, 0 if it needs more, or an error. */

static ssize_t take_head(struct relay *relay, struct bytes input)
{
    const struct http_head *asked = api_head(relay->call);
    struct port_reply reply;
    bool has_own_host =
        e2b_read_host(http_header(asked, "Host"), &(uint16_t){0}, (char[CODEC_UUID_SIZE]){0});
    ssize_t len = port_read_reply(input, has_own_host, &reply);
    if (len > 0 && reply.status == 101 && !port_asks_upgrade(asked)) {
        len = -502;
    } else if (len > 0 && reply.status == 101) {
        upgrade(relay, &reply);
    } else if (len > 0 && reply.status >= 200) {
        bool is_sized = reply.framing.kind == HTTP_SIZED;
        http_begin(api_connection(relay->call),
                   &(struct http_reply){reply.status, NULL, buf_text(&reply.fields)},
                   is_sized ? reply.framing.length : HTTP_UNKNOWN_LENGTH);
        if (!is_sized)
            http_let_last(api_connection(relay->call));
        relay->phase = IN_BODY;
        if (strcmp(asked->method, "HEAD") != 0)
            relay->body = http_body_of(reply.framing);
    }
    buf_free(&reply.fields);
    return len;
}

static ssize_t take_body(struct relay *relay, struct bytes input, struct buf *content)
{
    struct bytes piece;
    ssize_t used = http_body_next(&relay->body, input, &piece, NULL);
    if (used > 0)
        buf_add(content, piece.data, piece.len);
    return used;
}

static bool is_whole(const struct relay *relay)
{
    return relay->phase != AWAITING_HEAD && http_body_is_done(&relay->body);
}

static bool pass_on(struct relay *relay)
{
    AUTO_BUF content = buf_with_max(relay->unread.max);
    size_t at = 0;
    ssize_t used = 1;
    for (; used > 0 && at < relay->unread.len && !is_whole(relay);
         at += used > 0 ? (size_t)used : 0) {
        struct bytes input = {relay->unread.data + at, relay->unread.len - at};
        used = relay->phase == AWAITING_HEAD ? take_head(relay, input)
                                             : take_body(relay, input, &content);
    }
    buf_consume(&relay->unread, at);
    if (content.len)
        http_send_taking(api_connection(relay->call), &content);
    return used >= 0;
}

static void on_readable(int fd, short what, void *context)
{
    (void)what;
    struct relay *relay = context;
    char piece[PIECE_SIZE];
    ssize_t len = read(fd, piece, sizeof piece);
    if (len < 0 && errno == EAGAIN)
        return;
    bool ended_well = len == 0 && relay->phase != AWAITING_HEAD && http_body_may_end(&relay->body);
    if (!ended_well &&
        (len <= 0 || buf_add(&relay->unread, piece, (size_t)len) < 0 || !pass_on(relay)))
        break_off(relay);
    else if (ended_well || is_whole(relay))
        api_finish(relay_free(relay), true);
    else if (http_is_behind(api_connection(relay->call)))
        event_del(relay->readable);
}

static void on_drained(struct api_call *call)
{
    const struct relay *relay = api_state(call);
    if (relay->readable)
        event_add(relay->readable, NULL);
}

static void on_piece(struct api_call *call, struct bytes data)
{
    const struct relay *relay = api_state(call);
    char start[HTTP_CHUNK_START_SIZE];
    bool is_chunked = api_head(call)->chunked;
    if (is_chunked)
        inflow_add(relay->inflow, http_chunk_start(start, data.len));
    inflow_add(relay->inflow, data);
    if (is_chunked)
        inflow_add(relay->inflow, bytes_of(HTTP_LINE_END));
}

static void on_end(struct api_call *call)
{
    if (api_head(call)->chunked)
        inflow_add(((struct relay *)api_state(call))->inflow, bytes_of(HTTP_LAST_CHUNK));
}

static void on_gone(struct api_call *call)
{
    api_finish(relay_free(api_state(call)), false);
}

static void on_connected(void *context, int code, int *fds)
{
    struct relay *relay = context;
    uint16_t port = relay->port;
    struct err err;
    relay->errand = NULL;
    if (code == -ECONNREFUSED) {
        api_refuse(relay_free(relay), 502, "the sandbox is running but port is not open: %u", port);
        return;
    }
    if (code < 0) {
        err_set(&err, code, "connect to port %u: %s", port, strerror(-code));
        e2b_fail(relay_free(relay), &err);
        return;
    }
    relay->fd = fd_take(&fds[0]);
    tcp_send_at_once(relay->fd);
    relay->inflow = inflow_new(relay->call, relay->fd, NULL);
    relay->readable = loop_event(api_site(relay->call)->events, relay->fd, EV_READ | EV_PERSIST,
                                 on_readable, relay);
    event_add(relay->readable, NULL);
    inflow_add(relay->inflow, buf_bytes(&relay->request));
}

/* NULL if the request's own is to stay. */
static char *masked_host(const char *mask, uint16_t port)
{
    const char *place = mask ? strstr(mask, "${PORT}") : NULL;
    return place
               ? mem_printf("%.*s%u%s", (int)(place - mask), mask, port, place + strlen("${PORT}"))
               : mem_strdup(mask);
}

/* A client may send the same headers everywhere. Those of the server inside may have these names.
 */
static bool is_our_token(void *call, const struct http_header *field)
{
    const struct service *service = api_site(call)->service;
    const char *space = strrchr(field->value, ' '), *token = space ? space + 1 : field->value;
    if (strcasecmp(field->name, "X-Access-Token") == 0)
        return e2b_token_is(e2b_facts(e2b_sandbox_for(call))->access_token, token);
    bool is_key =
        strcasecmp(field->name, "X-API-Key") == 0 || strcasecmp(field->name, "Authorization") == 0;
    return is_key && service_config(service)->has_tokens && service_authenticate(service, token);
}

void e2b_route_port(struct api_call *call)
{
    static const struct api_hooks hooks = {on_piece, on_end, on_drained, on_gone};
    struct session *session = e2b_session_for(call);
    if (!session)
        return;
    struct relay *relay = mem_alloc(sizeof *relay);
    *relay = (struct relay){call, .request = buf_with_max(HTTP_LONGEST_HEAD), .fd = -1,
                            .unread = buf_with_max(HTTP_LONGEST_HEAD + PIECE_SIZE)};
    e2b_read_port(bytes_of(api_target(call)->file), &relay->port);
    AUTO_FREE char *host =
        masked_host(e2b_facts(e2b_sandbox_for(call))->terms.port_host, relay->port);
    port_write_request(api_head(call), (struct port_changes){host, is_our_token, call},
                       &relay->request);
    api_accept(call, &hooks, relay);
    http_pause_body(api_connection(call), true);
    relay->errand = session_connect(session, relay->port, on_connected, relay);
}
