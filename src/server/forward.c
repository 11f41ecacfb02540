/* The request is written afresh from what we parsed. The reply is copied as it is: the other
 * replica is told to close after it, and we do the same. */
#include "server/forward.h"

#include "base/fd.h"
#include "http/write.h"
#include "io/loop.h"
#include "server/tls_front.h"

#include <event2/buffer.h>
#include <event2/bufferevent.h>
#include <netinet/tcp.h>
#include <string.h>

#define CONNECT_TIMEOUT_MS 2000
#define UPLOAD_BACKLOG (256 * KIB)
#define SWITCHING "HTTP/1.1 101"

struct forward {
    struct api_call *call;
    union address address;
    int tcp_fd, tls_fd;
    struct event *connecting;
    struct bufferevent *peer; /* it has no socket until the connection is made */
    bool replying, upgraded;
};

static struct api_call *forward_free(struct forward *forward)
{
    struct api_call *call = forward->call;
    loop_drop(&forward->connecting);
    /* Now, since freeing it is deferred, and its socket is about to close. */
    bufferevent_disable(forward->peer, EV_READ | EV_WRITE);
    bufferevent_free(forward->peer);
    fd_close(&forward->tcp_fd);
    fd_close(&forward->tls_fd);
    free(forward);
    return call;
}

/* Only once the other replica has switched is what the client sends more than its next request. */
static void begin_reply(struct forward *forward, const void *start)
{
    http_begin_relay(api_connection(forward->call));
    forward->replying = true;
    forward->upgraded = memcmp(start, SWITCHING, strlen(SWITCHING)) == 0;
    if (!forward->upgraded)
        return;
    /* A server inside may leave its input unread for as long as it likes. */
    setsockopt(forward->tcp_fd, IPPROTO_TCP, TCP_USER_TIMEOUT, &(int){0}, sizeof(int));
    http_upgrade(api_connection(forward->call));
}

static bool is_chunked(const struct forward *forward)
{
    return forward->upgraded || api_head(forward->call)->chunked;
}

static void on_peer_readable(struct bufferevent *peer, void *context)
{
    struct forward *forward = context;
    struct connection *client = api_connection(forward->call);
    struct evbuffer *input = bufferevent_get_input(peer);
    size_t len = evbuffer_get_length(input);
    if (!forward->replying && len < strlen(SWITCHING))
        return;
    if (!forward->replying)
        begin_reply(forward, evbuffer_pullup(input, -1));
    http_send(client, (struct bytes){(const char *)evbuffer_pullup(input, -1), len});
    evbuffer_drain(input, len);
    if (http_is_behind(client))
        bufferevent_disable(peer, EV_READ);
}

static void on_peer_drained(struct bufferevent *peer, void *context)
{
    (void)peer;
    http_pause_body(api_connection(((struct forward *)context)->call), false);
}

static void give_up(struct forward *forward, int code)
{
    if (code == ECONNREFUSED)
        api_refuse(forward_free(forward), 404,
                   "the session is gone, with the replica that held it");
    else
        api_refuse(forward_free(forward), 502, "the replica that holds the session did not answer");
}

static void on_peer_event(struct bufferevent *peer, short what, void *context)
{
    (void)peer, (void)what;
    struct forward *forward = context;
    /* If the reply is cut short, its own framing tells the client. */
    if (forward->replying)
        api_finish(forward_free(forward), true);
    else
        give_up(forward, ECONNRESET);
}

static void on_connected(int fd, short what, void *context)
{
    struct forward *forward = context;
    struct tls_front *tls = api_site(forward->call)->tls;
    int code = ETIMEDOUT;
    if (what & EV_WRITE)
        getsockopt(fd, SOL_SOCKET, SO_ERROR, &code, &(socklen_t){sizeof code});
    int link = code ? -code : tls ? tls_front_to_replica(tls, fd, &forward->address) : fd;
    if (link < 0) {
        give_up(forward, -link);
        return;
    }
    forward->tls_fd = tls ? link : -1;
    if (bufferevent_setfd(forward->peer, link) < 0 ||
        bufferevent_enable(forward->peer, EV_READ | EV_WRITE) < 0)
        give_up(forward, EIO);
}

static void pass(struct forward *forward, struct bytes data)
{
    if (bufferevent_write(forward->peer, data.data, data.len) < 0)
        abort();
}

static void on_piece(struct api_call *call, struct bytes data)
{
    struct forward *forward = api_state(call);
    char start[HTTP_CHUNK_START_SIZE];
    if (is_chunked(forward))
        pass(forward, http_chunk_start(start, data.len));
    pass(forward, data);
    if (is_chunked(forward))
        pass(forward, bytes_of(HTTP_LINE_END));
    if (evbuffer_get_length(bufferevent_get_output(forward->peer)) > UPLOAD_BACKLOG)
        http_pause_body(api_connection(call), true);
}

static void on_end(struct api_call *call)
{
    if (is_chunked(api_state(call)))
        pass(api_state(call), bytes_of(HTTP_LAST_CHUNK));
}

static void on_drained(struct api_call *call)
{
    bufferevent_enable(((struct forward *)api_state(call))->peer, EV_READ);
}

/* Hanging up in turn cancels the step. */
static void on_gone(struct api_call *call)
{
    api_finish(forward_free(api_state(call)), false);
}

static void pass_head(struct forward *forward, const char *authorization, const struct buf *body)
{
    const struct http_head *head = api_head(forward->call);
    AUTO_BUF text = buf_with_max(HTTP_LONGEST_HEAD);
    http_write_request_line(&text, bytes_of(head->method), head->http_1_0, "%s%s%s", head->path,
                            *head->query ? "?" : "", head->query);
    http_write_field(&text, "Host", "replica");
    http_write_field(&text, "Connection", "close");
    if (head->asks_upgrade)
        buf_add_text(&text, HTTP_UPGRADE_FIELDS);
    http_write_field(&text, "Authorization", authorization);
    for (const struct http_header *h = head->headers; h < head->headers + head->header_count; h++)
        if (strncasecmp(h->name, "Mcp-", 4) == 0 || strcasecmp(h->name, "Accept") == 0 ||
            strcasecmp(h->name, "traceparent") == 0)
            http_write_field(&text, h->name, h->value);
    http_write_framing(&text, body ? (struct http_framing){HTTP_SIZED, body->len}
                                   : http_head_framing(head));
    http_write_head_end(&text);
    pass(forward, buf_bytes(&text));
}

/* A replica whose machine vanishes says nothing; probes find that out within about 20 s. */
static int open_socket(const union address *address)
{
    static const struct {
        int level, name, value;
    } settings[] = {
        {IPPROTO_TCP, TCP_NODELAY, 1},  {SOL_SOCKET, SO_KEEPALIVE, 1},
        {IPPROTO_TCP, TCP_KEEPIDLE, 5}, {IPPROTO_TCP, TCP_KEEPINTVL, 5},
        {IPPROTO_TCP, TCP_KEEPCNT, 3},  {IPPROTO_TCP, TCP_USER_TIMEOUT, 20000},
    };
    int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    for (size_t i = 0; fd >= 0 && i < COUNT_OF(settings); i++)
        setsockopt(fd, settings[i].level, settings[i].name, &settings[i].value, sizeof(int));
    return fd;
}

void forward_start(struct api_call *call, const union address *address, const char *authorization,
                   const struct buf *body)
{
    static const struct api_hooks hooks = {on_piece, on_end, on_drained, on_gone};
    int fd = open_socket(address);
    if (fd < 0) {
        api_refuse(call, 503, "can't reach the session's replica: %s", strerror(errno));
        return;
    }
    struct forward *forward = mem_alloc(sizeof *forward);
    struct event_base *events = api_site(call)->events;
    *forward = (struct forward){call, *address, fd, -1};
    /* Deferred, so that none of our callbacks is called before we return. */
    forward->peer = bufferevent_socket_new(events, -1, BEV_OPT_DEFER_CALLBACKS);
    bufferevent_disable(forward->peer, EV_READ | EV_WRITE);
    bufferevent_setcb(forward->peer, on_peer_readable, on_peer_drained, on_peer_event, forward);
    bufferevent_set_max_single_write(forward->peer, UPLOAD_BACKLOG);
    if (connect(fd, &address->any, address_len(address)) < 0 && errno != EINPROGRESS) {
        give_up(forward, errno);
        return;
    }
    forward->connecting = loop_event(events, fd, EV_WRITE, on_connected, forward);
    loop_set_timer(forward->connecting, CONNECT_TIMEOUT_MS);
    pass_head(forward, authorization, body);
    struct evbuffer *output = bufferevent_get_output(forward->peer);
    if (body && body->len && evbuffer_add_reference(output, body->data, body->len, NULL, NULL) < 0)
        abort();
    api_accept(call, &hooks, forward);
}
