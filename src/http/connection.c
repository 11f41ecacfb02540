#include "http/connection_life.h"

#include "base/layer.h"
#include "base/text.h"
#include "http/body.h"
#include "http/inbox.h"
#include "http/outbox.h"
#include "io/loop.h"

#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* One read can hold thousands of requests or chunks. */
#define STEPS_PER_TURN 32
/* A client earns more time with each of these that it moves. */
#define PROGRESS_STEP (64 * KIB)
#define BACKLOG_HIGH (256 * KIB)
#define BULK_BUFFER (2 * MIB)
/* Closing with unread input resets the connection, which can destroy the refusal just sent. */
#define LINGER_MS 2000

enum phase {
    PHASE_HEAD,
    PHASE_BODY,
    PHASE_HANDLING,  /* the request is in; the reply has not ended */
    PHASE_FLUSHING,  /* the reply has ended, but not left */
    PHASE_LINGERING, /* it has left, and the rest of the request is thrown away */
};

struct connection {
    const struct connection_terms *terms;
    void *seat;
    int fd;
    union address peer; /* AF_UNSPEC if it is the socket's own */
    struct event *writable, *timer, *next_turn;
    enum phase phase;
    bool broken;
    bool on_reserve; /* its descriptor must come back soon */
    bool yielded;    /* with steps left to take on what it has read */
    uint64_t progress;

    struct inbox *inbox;
    struct http_head head;
    struct http_body body;
    bool paused;
    struct http_hooks hooks;

    struct outbox *outbox;
    uint64_t *account;
    uint64_t charged;
    bool replying, relaying, patient, closing, upgraded;
};

static void set_deadline(struct connection *c, uint64_t ms)
{
    c->progress = 0;
    if (ms == UNLIMITED || c->upgraded)
        evtimer_del(c->timer);
    else
        loop_set_timer(c->timer, ms);
}

static void expect_progress(struct connection *c)
{
    set_deadline(c, c->terms->options.limits->client_timeout_ms);
}

static void note_progress(struct connection *c, size_t len)
{
    c->progress += len;
    if (c->progress >= PROGRESS_STEP)
        expect_progress(c);
}

/* Has advance() called on the loop's next turn, where it is safe to call hooks and to free. */
static void wake(struct connection *c)
{
    if (!evtimer_pending(c->next_turn, NULL))
        loop_set_timer(c->next_turn, 0);
}

static void break_off(struct connection *c)
{
    c->broken = true;
    wake(c);
}

static bool is_method(const struct connection *c, const char *method)
{
    return c->head.method && strcmp(c->head.method, method) == 0;
}

/* Replies. */

/* Writes what was just added, unless the socket is known to be full. */
static void transmit(struct connection *c)
{
    if (c->broken || outbox_is_empty(c->outbox))
        return;
    bool full = event_pending(c->writable, EV_WRITE, NULL);
    if (outbox_held(c->outbox) > HTTP_REPLY_MAX + MIB ||
        (!full && outbox_write(c->outbox, c->fd) < 0)) {
        break_off(c);
    } else if (!full && !outbox_is_empty(c->outbox)) {
        event_add(c->writable, NULL);
        if (!c->patient)
            expect_progress(c);
    }
}

static void add_head(struct connection *c, const struct http_reply *reply, uint64_t length)
{
    /* A refused body that has already arrived is skipped, which saves the connection. */
    inbox_skip(c->inbox, http_body_skip(&c->body, inbox_unread(c->inbox).len));
    c->replying = true;
    c->closing |= !c->head.keep_alive || !c->terms->keep_alive || !http_body_is_done(&c->body);
    struct http_framing framing = {HTTP_SIZED, length};
    if (length == HTTP_UNKNOWN_LENGTH)
        framing.kind = c->head.http_1_0 ? HTTP_UNTIL_CLOSE : HTTP_CHUNKED;

    AUTO_BUF text = buf_with_max(HTTP_HEAD_MAX);
    http_write_reply_head(&text, reply, framing, c->closing);
    if (text.overflowed)
        break_off(c);
    outbox_add(c->outbox, buf_bytes(&text));
    if (framing.kind == HTTP_CHUNKED && !is_method(c, "HEAD"))
        outbox_begin_chunks(c->outbox);
}

void http_respond(struct connection *c, const struct http_reply *reply, struct bytes body)
{
    add_head(c, reply, body.len);
    http_send(c, body);
    http_end(c);
}

void http_respond_taking(struct connection *c, const struct http_reply *reply, struct buf *body)
{
    add_head(c, reply, body->len);
    http_send_taking(c, body);
    http_end(c);
}

void http_problem(struct connection *c, int status, const char *headers, const char *detail)
{
    AUTO_BUF body = buf_with_max(MIB);
    http_write_problem(&body, status, detail);
    c->terms->options.refused(c->terms->options.context, status);
    http_respond_taking(c, &(struct http_reply){status, "application/problem+json", headers},
                        &body);
}

void http_begin(struct connection *c, const struct http_reply *reply, uint64_t length)
{
    add_head(c, reply, length);
    c->patient = length == HTTP_UNKNOWN_LENGTH;
    transmit(c);
}

void http_begin_relay(struct connection *c)
{
    c->replying = c->closing = c->relaying = true;
}

void http_upgrade(struct connection *c)
{
    if (!c->relaying)
        add_head(c, &(struct http_reply){101}, HTTP_UNKNOWN_LENGTH);
    c->closing = c->upgraded = true;
    c->body = http_body_of((struct http_framing){HTTP_CHUNKED});
    c->phase = PHASE_BODY;
    set_deadline(c, UNLIMITED);
    transmit(c);
    wake(c);
}

void http_upgrade_raw(struct connection *c)
{
    http_upgrade(c);
    c->body = http_body_of((struct http_framing){HTTP_UNTIL_CLOSE});
}

void http_let_last(struct connection *c)
{
    c->upgraded = true;
    set_deadline(c, UNLIMITED);
}

static bool wants_content(const struct connection *c)
{
    return !c->broken && (c->relaying || !is_method(c, "HEAD"));
}

void http_send(struct connection *c, struct bytes data)
{
    if (wants_content(c))
        outbox_add(c->outbox, data);
    transmit(c);
}

void http_send_taking(struct connection *c, struct buf *data)
{
    if (wants_content(c))
        outbox_take(c->outbox, data);
    buf_free(data);
    transmit(c);
}

bool http_is_behind(const struct connection *c)
{
    return c->broken || outbox_held(c->outbox) > BACKLOG_HIGH;
}

char *http_describe_peer(const struct connection *c)
{
    union address address = {0};
    struct ucred peer;
    if (c->peer.any.sa_family != AF_UNSPEC)
        return address_text(&c->peer);
    if (getpeername(c->fd, &address.any, &(socklen_t){sizeof address}) == 0 &&
        address.any.sa_family != AF_UNIX)
        return address_text(&address);
    if (address.any.sa_family == AF_UNIX &&
        getsockopt(c->fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0)
        return mem_printf("pid %d of uid %u", peer.pid, peer.uid);
    return mem_strdup("a client that has gone");
}

void http_expect_bulk(const struct connection *c)
{
    int size = BULK_BUFFER, family = 0;
    /* TCP sizes its own, and would stop doing so. */
    if (getsockopt(c->fd, SOL_SOCKET, SO_DOMAIN, &family, &(socklen_t){sizeof family}) == 0 &&
        family == AF_UNIX)
        setsockopt(c->fd, SOL_SOCKET, SO_SNDBUF, &size, sizeof size);
}

bool http_is_drained(const struct connection *c)
{
    return outbox_is_empty(c->outbox);
}

void http_end_sending(struct connection *c)
{
    outbox_end_chunks(c->outbox);
    transmit(c);
}

void http_end(struct connection *c)
{
    http_end_sending(c);
    c->hooks = (struct http_hooks){0};
    c->patient = c->paused = c->upgraded = false;
    c->phase = PHASE_FLUSHING;
    size_t held = outbox_held(c->outbox);
    if (c->account && held) {
        /* With a floor, since each also holds a connection. */
        c->charged = held > BACKLOG_HIGH ? held : BACKLOG_HIGH;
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

/* Requests. */

static void release_handler(struct connection *c)
{
    struct http_hooks hooks = c->hooks;
    c->hooks = (struct http_hooks){0};
    if (hooks.closed)
        hooks.closed(hooks.context);
}

static void settle_account(struct connection *c)
{
    if (c->account)
        *c->account -= c->charged;
    c->account = NULL;
    c->charged = 0;
}

void connection_free(struct connection *c)
{
    release_handler(c);
    settle_account(c);
    inbox_free(c->inbox);
    event_free(c->writable);
    event_free(c->timer);
    event_free(c->next_turn);
    close(c->fd);
    c->terms->gone(c->seat);
    outbox_free(c->outbox);
    http_head_free(&c->head);
    free(c);
}

void http_accept(struct connection *c, const struct http_hooks *hooks)
{
    c->hooks = *hooks;
    if (c->head.expects_continue && !http_body_is_done(&c->body)) {
        outbox_add(c->outbox, bytes_of(HTTP_CONTINUE));
        transmit(c);
    }
}

void http_pause_body(struct connection *c, bool paused)
{
    if (c->phase != PHASE_BODY || c->paused == paused)
        return;
    c->paused = paused;
    set_deadline(c, paused ? UNLIMITED : c->terms->options.limits->client_timeout_ms);
    wake(c);
}

static void refuse(struct connection *c, int status, const char *detail)
{
    release_handler(c);
    c->closing = true;
    if (c->replying)
        break_off(c);
    else
        http_problem(c, status, status == 503 ? "Retry-After: 1\r\n" : NULL, detail);
}

static void refuse_for_shortage(struct connection *c)
{
    refuse(c, 503, "the server is short of file descriptors");
}

/* Each step returns whether another may follow at once. */

static bool step_head(struct connection *c)
{
    struct err err;
    ssize_t len = http_head_read(inbox_unread(c->inbox), &c->head, &err);
    if (len < 0)
        refuse(c, (int)-len, err.text);
    if (len <= 0)
        return len < 0;
    inbox_skip(c->inbox, (size_t)len);
    c->body = http_body_of(http_head_framing(&c->head));
    c->phase = PHASE_BODY;
    expect_progress(c);
    bool only_asks = (is_method(c, "GET") || is_method(c, "HEAD")) && http_body_is_done(&c->body);
    if (c->on_reserve && !only_asks)
        refuse_for_shortage(c);
    else
        c->terms->options.request(c->terms->options.context, c, &c->head);
    return true;
}

static bool step_body(struct connection *c)
{
    if (c->paused)
        return false;
    if (http_body_is_done(&c->body)) {
        c->phase = PHASE_HANDLING;
        set_deadline(c, UNLIMITED);
        c->hooks.end(c->hooks.context);
        return true;
    }
    struct err err;
    struct bytes piece;
    ssize_t used = http_body_next(&c->body, inbox_unread(c->inbox), &piece, &err);
    if (used < 0) {
        refuse(c, (int)-used, err.text);
        return true;
    }
    inbox_skip(c->inbox, (size_t)used);
    note_progress(c, piece.len);
    if (piece.len)
        c->hooks.piece(c->hooks.context, piece);
    return used > 0;
}

static bool step_flushing(struct connection *c)
{
    if (!outbox_is_empty(c->outbox))
        return false;
    settle_account(c);
    if (c->closing) {
        shutdown(c->fd, SHUT_WR);
        c->phase = PHASE_LINGERING;
        set_deadline(c, LINGER_MS);
        return true;
    }
    http_head_free(&c->head);
    c->replying = false;
    c->phase = PHASE_HEAD;
    const struct http_limits *limits = c->terms->options.limits;
    set_deadline(c,
                 inbox_unread(c->inbox).len ? limits->client_timeout_ms : limits->idle_timeout_ms);
    c->terms->rested(c->seat);
    return true;
}

static bool step_handling(struct connection *c)
{
    if (c->on_reserve)
        refuse_for_shortage(c);
    return c->on_reserve;
}

static bool step_lingering(struct connection *c)
{
    inbox_skip(c->inbox, inbox_unread(c->inbox).len);
    return false;
}

static void advance(struct connection *c)
{
    static bool (*const steps[])(struct connection *) = {
        [PHASE_HEAD] = step_head,           [PHASE_BODY] = step_body,
        [PHASE_HANDLING] = step_handling,   [PHASE_FLUSHING] = step_flushing,
        [PHASE_LINGERING] = step_lingering,
    };
    int taken = 0;
    while (taken < STEPS_PER_TURN && !c->broken && !c->terms->frozen && steps[c->phase](c))
        taken++;
    c->yielded = taken == STEPS_PER_TURN;
    if (c->yielded)
        wake(c);
    if (c->broken)
        connection_free(c);
    else
        inbox_watch(c->inbox);
}

static void on_next_turn(int fd, short what, void *context)
{
    (void)fd, (void)what;
    advance(context);
}

static void on_readable(int fd, short what, void *context)
{
    (void)fd, (void)what;
    struct connection *c = context;
    if (c->yielded)
        return;
    bool is_new_request = c->phase == PHASE_HEAD && !inbox_unread(c->inbox).len;
    ssize_t len = inbox_receive(c->inbox);
    if (len > 0 && is_new_request)
        expect_progress(c);
    c->broken |= len <= 0 && len != -EAGAIN && len != -EINTR;
    advance(c);
}

static void on_writable(int fd, short what, void *context)
{
    (void)fd, (void)what;
    struct connection *c = context;
    ssize_t len = outbox_write(c->outbox, c->fd);
    c->broken |= len < 0;
    if (len > 0 && !c->patient)
        note_progress(c, (size_t)len);
    if (outbox_is_empty(c->outbox) && !c->broken) {
        event_del(c->writable);
        if (c->phase == PHASE_HANDLING)
            set_deadline(c, UNLIMITED);
        if (c->hooks.drained)
            c->hooks.drained(c->hooks.context);
    }
    advance(c);
}

static void check_hang_up(int fd, short what, void *context)
{
    (void)fd, (void)what;
    struct connection *c = context;
    if (!c->yielded && poll(&(struct pollfd){c->fd, POLLRDHUP}, 1, 0) > 0)
        connection_free(c);
}

static void on_deadline(int fd, short what, void *context)
{
    (void)fd, (void)what;
    struct connection *c = context;
    if (c->phase == PHASE_BODY || (c->phase == PHASE_HEAD && inbox_unread(c->inbox).len)) {
        char time[TEXT_AMOUNT_SIZE];
        AUTO_FREE char *detail =
            mem_printf("the request came too slowly: its head, and each 64KiB of its body, "
                       "may take %s (client_timeout)",
                       text_duration(time, c->terms->options.limits->client_timeout_ms));
        refuse(c, 408, detail);
    } else {
        c->broken = true;
    }
    advance(c);
}

struct connection *connection_new(const struct connection_terms *terms, void *seat, int fd,
                                  const union address *peer, bool on_reserve)
{
    struct connection *c = mem_alloc(sizeof *c);
    *c = (struct connection){terms, seat, fd};
    if (peer)
        c->peer = *peer;
    c->closing = c->on_reserve = on_reserve;
    c->inbox = inbox_new(terms->events, fd, on_readable, check_hang_up, c);
    c->outbox = outbox_new();
    c->writable = loop_event(terms->events, fd, EV_WRITE | EV_PERSIST, on_writable, c);
    c->timer = loop_timer(terms->events, on_deadline, c);
    c->next_turn = loop_timer(terms->events, on_next_turn, c);
    return c;
}

void connection_start(struct connection *c, const char *refusal)
{
    expect_progress(c);
    if (refusal)
        refuse(c, 503, refusal);
    advance(c);
}

bool connection_is_busy(const struct connection *c)
{
    return !c->upgraded && c->phase != PHASE_HEAD && c->phase != PHASE_LINGERING;
}

bool connection_may_give_way(const struct connection *c)
{
    return c->phase == PHASE_HEAD || c->phase == PHASE_LINGERING ||
           (c->phase == PHASE_FLUSHING && !c->account);
}
