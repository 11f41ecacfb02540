/* A connection's outgoing half: framing replies, and writing them as the socket allows. */
#include "http/state.h"

#include "base/codec.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>

#define BACKLOG_HIGH (256 * KIB)

static size_t send_some(struct connection *c, struct iovec *parts, size_t count)
{
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = count};
    ssize_t sent = sendmsg(c->fd, &message, MSG_NOSIGNAL);
    if (sent < 0 && errno != EAGAIN && errno != EINTR)
        break_off(c);
    return sent < 0 ? 0 : (size_t)sent;
}

static void transmit(struct connection *c, struct bytes before, struct bytes data,
                     struct bytes after)
{
    struct iovec parts[] = {{(void *)before.data, before.len},
                            {(void *)data.data, data.len},
                            {(void *)after.data, after.len}};
    bool was_empty = !unsent(c);
    size_t sent = was_empty ? send_some(c, parts, COUNT_OF(parts)) : 0;
    for (size_t i = 0; i < COUNT_OF(parts) && !c->broken; i++) {
        size_t skip = sent < parts[i].iov_len ? sent : parts[i].iov_len;
        sent -= skip;
        if (skip < parts[i].iov_len &&
            buf_add(&c->output, (char *)parts[i].iov_base + skip, parts[i].iov_len - skip) < 0)
            break_off(c);
    }
    if (was_empty && unsent(c)) {
        event_add(c->writable, NULL);
        if (!c->patient)
            expect_progress(c);
    }
}

void http_transmit(struct connection *c, struct bytes data)
{
    transmit(c, (struct bytes){0}, data, (struct bytes){0});
}

void http_flush(struct connection *c)
{
    struct iovec rest = {c->output.data + c->output_sent, unsent(c)};
    size_t sent = send_some(c, &rest, 1);
    c->output_sent += sent;
    if (!c->patient)
        note_progress(c, sent);
    if (unsent(c))
        return;
    buf_free(&c->output);
    c->output_sent = 0;
    event_del(c->writable);
    if (c->phase == PHASE_HANDLING)
        set_deadline(c, UNLIMITED);
    if (c->hooks.drained)
        c->hooks.drained(c->hooks.context);
}

/* A refused body that has already arrived is skipped, which saves the connection. */
static void skip_arrived_body(struct connection *c)
{
    if (c->body.state == BODY_PLAIN && c->body.left <= unread(c).len) {
        c->input_used += c->body.left;
        c->body.state = BODY_DONE;
    }
}

static void add_head(struct connection *c, const struct http_reply *reply, uint64_t length,
                     struct buf *text)
{
    skip_arrived_body(c);
    c->replying = true;
    c->closing |= !c->head.keep_alive || !c->http->keep_alive || c->body.state != BODY_DONE;
    c->chunking = length == HTTP_UNKNOWN_LENGTH && !c->head.http_1_0;
    buf_printf(text, "HTTP/1.1 %d %s\r\n", reply->status, http_reason(reply->status));
    if (reply->type)
        buf_printf(text, "Content-Type: %s\r\nX-Content-Type-Options: nosniff\r\n", reply->type);
    if (c->chunking)
        buf_add_text(text, "Transfer-Encoding: chunked\r\n");
    if (length != HTTP_UNKNOWN_LENGTH && reply->status != 204)
        buf_printf(text, "Content-Length: %" PRIu64 "\r\n", length);
    if (c->closing)
        buf_add_text(text, "Connection: close\r\n");
    buf_printf(text, "%s\r\n", reply->headers ? reply->headers : "");
}

void http_respond(struct connection *c, const struct http_reply *reply, struct bytes body)
{
    AUTO_BUF head = buf_with_max(HTTP_HEAD_MAX);
    add_head(c, reply, body.len, &head);
    if (c->head.method && strcmp(c->head.method, "HEAD") == 0)
        body.len = 0;
    transmit(c, buf_bytes(&head), body, (struct bytes){0});
    http_end(c);
}

void http_problem(struct connection *c, int status, const char *headers, const char *detail)
{
    json_auto_t *problem =
        json_pack("{ss ss si so}", "type", "about:blank", "title", http_reason(status), "status",
                  status, "detail", codec_json_string(detail));
    AUTO_BUF body = buf_with_max(MIB);
    codec_add_json(&body, problem);
    c->http->options.refused(c->http->options.context, status);
    http_respond(c, &(struct http_reply){status, "application/problem+json", headers},
                 buf_bytes(&body));
}

void http_begin(struct connection *c, const struct http_reply *reply, uint64_t length)
{
    AUTO_BUF head = buf_with_max(HTTP_HEAD_MAX);
    add_head(c, reply, length, &head);
    c->patient = length == HTTP_UNKNOWN_LENGTH;
    http_transmit(c, buf_bytes(&head));
}

void http_begin_relay(struct connection *c)
{
    c->replying = c->closing = true;
}

void http_send(struct connection *c, struct bytes data)
{
    if (!c->chunking) {
        http_transmit(c, data);
    } else if (data.len) {
        char size[24];
        snprintf(size, sizeof size, "%zx\r\n", data.len);
        transmit(c, bytes_of(size), data, bytes_of("\r\n"));
    }
}

bool http_is_behind(const struct connection *c)
{
    /* What has been sent counts until the buffer is empty, since it is held until then. */
    return c->broken || c->output.len > BACKLOG_HIGH;
}

void http_end(struct connection *c)
{
    if (c->chunking)
        http_transmit(c, bytes_of("0\r\n\r\n"));
    c->hooks = (struct http_hooks){0};
    c->chunking = c->patient = c->paused = false;
    c->phase = PHASE_FLUSHING;
    if (c->account && unsent(c)) {
        /* With a floor, since each also holds a connection. */
        c->charged = c->output.len > BACKLOG_HIGH ? c->output.len : BACKLOG_HIGH;
        *c->account += c->charged;
    }
    expect_progress(c);
    wake(c);
}

void http_abort(struct connection *c)
{
    c->hooks = (struct http_hooks){0};
    break_off(c);
}

void http_charge_to(struct connection *c, uint64_t *bytes)
{
    c->account = bytes;
}
