#include "http/connection.h"

#include "base/clock.h"
#include "base/codec.h"
#include "base/layer.h"
#include "base/text.h"
#include "http/body.h"
#include "http/outbox.h"
#include "http/reserve.h"
#include "io/loop.h"

#include <poll.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <unistd.h>

#define READ_SIZE (64 * KIB)
/* One read can hold thousands of requests or chunks. */
#define STEPS_PER_TURN 32
/* A client earns more time with each of these that it moves. */
#define PROGRESS_STEP (64 * KIB)
#define BACKLOG_HIGH (256 * KIB)
/* Closing with unread input resets the connection, which can destroy the refusal just sent. */
#define LINGER_MS 2000
#define HANG_UP_CHECK_MS 50
/* When descriptors are short, a newcomer has this long to speak before it must give way. */
#define GRACE_MS 100

enum phase {
    PHASE_HEAD,
    PHASE_BODY,
    PHASE_HANDLING,  /* the request is in; the reply has not ended */
    PHASE_FLUSHING,  /* the reply has ended, but not left */
    PHASE_LINGERING, /* it has left, and the rest of the request is thrown away */
};

struct connection {
    TAILQ_ENTRY(connection) link;
    struct http *http;
    int fd;
    struct event *readable, *writable, *hung_up, *timer, *next_turn;
    enum phase phase;
    bool broken;
    bool on_reserve; /* its descriptor must come back soon */
    bool yielded;    /* with steps left to take on what it has read */
    uint64_t opened_ms, progress;

    struct buf input;
    size_t input_used;
    struct http_head head;
    struct http_body body;
    bool paused;
    struct http_hooks hooks;

    struct outbox *outbox;
    uint64_t *account;
    uint64_t charged;
    bool replying, relaying, patient, closing;
};

struct http {
    struct event_base *events;
    struct http_options options;
    TAILQ_HEAD(, connection) connections; /* the one longest without a request comes first */
    size_t count;
    struct reserve reserve;
    bool keep_alive;
    bool frozen;
};

static void set_deadline(struct connection *c, uint64_t ms)
{
    c->progress = 0;
    if (ms == UNLIMITED)
        evtimer_del(c->timer);
    else
        loop_set_timer(c->timer, ms);
}

static void expect_progress(struct connection *c)
{
    set_deadline(c, c->http->options.limits->client_timeout_ms);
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

static struct bytes unread(const struct connection *c)
{
    return (struct bytes){buf_text(&c->input) + c->input_used, c->input.len - c->input_used};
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
    c->input_used += http_body_skip(&c->body, unread(c).len);
    c->replying = true;
    c->closing |= !c->head.keep_alive || !c->http->keep_alive || !http_body_is_done(&c->body);
    struct http_framing framing = {HTTP_SIZED, length};
    if (length == HTTP_UNKNOWN_LENGTH)
        framing.kind = c->head.http_1_0 ? HTTP_UNTIL_CLOSE : HTTP_CHUNKED;

    AUTO_BUF text = buf_with_max(HTTP_HEAD_MAX);
    http_write_status(&text, reply->status, NULL);
    if (reply->type)
        http_write_type(&text, reply->type);
    if (reply->status != 204)
        http_write_framing(&text, framing);
    if (c->closing)
        http_write_field(&text, "Connection", "close");
    buf_add_text(&text, reply->headers ? reply->headers : "");
    http_write_head_end(&text);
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
    json_auto_t *problem =
        json_pack("{ss ss si so}", "type", "about:blank", "title", http_reason(status), "status",
                  status, "detail", codec_json_string(detail));
    AUTO_BUF body = buf_with_max(MIB);
    codec_add_json(&body, problem);
    c->http->options.refused(c->http->options.context, status);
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

void http_end(struct connection *c)
{
    outbox_end_chunks(c->outbox);
    transmit(c);
    c->hooks = (struct http_hooks){0};
    c->patient = c->paused = false;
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

static void destroy(struct connection *c)
{
    release_handler(c);
    settle_account(c);
    TAILQ_REMOVE(&c->http->connections, c, link);
    c->http->count--;
    event_free(c->readable);
    event_free(c->writable);
    event_free(c->hung_up);
    event_free(c->timer);
    event_free(c->next_turn);
    close(c->fd);
    reserve_fill(&c->http->reserve);
    buf_free(&c->input);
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
    set_deadline(c, paused ? UNLIMITED : c->http->options.limits->client_timeout_ms);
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
    ssize_t len = http_head_read(unread(c), &c->head, &err);
    if (len < 0)
        refuse(c, (int)-len, err.text);
    if (len <= 0)
        return len < 0;
    c->input_used += (size_t)len;
    c->body = http_body_of(http_head_framing(&c->head));
    c->phase = PHASE_BODY;
    expect_progress(c);
    bool only_asks = (is_method(c, "GET") || is_method(c, "HEAD")) && http_body_is_done(&c->body);
    if (c->on_reserve && !only_asks)
        refuse_for_shortage(c);
    else
        c->http->options.request(c->http->options.context, c, &c->head);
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
    ssize_t used = http_body_next(&c->body, unread(c), &piece, &err);
    if (used < 0) {
        refuse(c, (int)-used, err.text);
        return true;
    }
    c->input_used += (size_t)used;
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
    const struct http_limits *limits = c->http->options.limits;
    set_deadline(c, unread(c).len ? limits->client_timeout_ms : limits->idle_timeout_ms);
    TAILQ_REMOVE(&c->http->connections, c, link);
    TAILQ_INSERT_TAIL(&c->http->connections, c, link);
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
    c->input_used = c->input.len;
    return false;
}

/* With no room to read on, we still watch for the client hanging up. */
static void watch_input(struct connection *c)
{
    buf_consume(&c->input, c->input_used);
    c->input_used = 0;
    if (!c->input.len)
        buf_free(&c->input);
    bool has_room = c->input.len < READ_SIZE;
    if (has_room == (bool)event_pending(c->readable, EV_READ, NULL))
        return;
    struct timeval interval = clock_interval(HANG_UP_CHECK_MS);
    event_add(has_room ? c->readable : c->hung_up, has_room ? NULL : &interval);
    event_del(has_room ? c->hung_up : c->readable);
}

static void advance(struct connection *c)
{
    static bool (*const steps[])(struct connection *) = {
        [PHASE_HEAD] = step_head,           [PHASE_BODY] = step_body,
        [PHASE_HANDLING] = step_handling,   [PHASE_FLUSHING] = step_flushing,
        [PHASE_LINGERING] = step_lingering,
    };
    int taken = 0;
    while (taken < STEPS_PER_TURN && !c->broken && !c->http->frozen && steps[c->phase](c))
        taken++;
    c->yielded = taken == STEPS_PER_TURN;
    if (c->yielded)
        wake(c);
    if (c->broken)
        destroy(c);
    else
        watch_input(c);
}

static void on_next_turn(int fd, short what, void *context)
{
    (void)fd, (void)what;
    advance(context);
}

static void on_readable(int fd, short what, void *context)
{
    (void)what;
    struct connection *c = context;
    if (c->yielded)
        return;
    char data[READ_SIZE];
    ssize_t len = recv(fd, data, sizeof data, 0);
    if (len > 0 && c->phase == PHASE_HEAD && !c->input.len)
        expect_progress(c);
    if (len > 0)
        buf_add(&c->input, data, (size_t)len);
    else if (len == 0 || (errno != EAGAIN && errno != EINTR))
        c->broken = true;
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

/* While we read no more. libevent's EV_CLOSED misses a reset, and then spins. */
static void check_hang_up(int fd, short what, void *context)
{
    (void)fd, (void)what;
    struct connection *c = context;
    if (!c->yielded && poll(&(struct pollfd){c->fd, POLLRDHUP}, 1, 0) > 0)
        destroy(c);
}

static void on_deadline(int fd, short what, void *context)
{
    (void)fd, (void)what;
    struct connection *c = context;
    if (c->phase == PHASE_BODY || (c->phase == PHASE_HEAD && c->input.len)) {
        char time[TEXT_AMOUNT_SIZE];
        AUTO_FREE char *detail =
            mem_printf("the request came too slowly: its head, and each 64KiB of its body, "
                       "may take %s (client_timeout)",
                       text_duration(time, c->http->options.limits->client_timeout_ms));
        refuse(c, 408, detail);
    } else {
        c->broken = true;
    }
    advance(c);
}

/* The set of connections. */

/* A connection with no request under way gives way to a newcomer, so that silent ones can't lock
 * the others out. So does one whose unread reply is charged to nobody. */
static bool drop_idle(struct http *http, uint64_t min_age_ms)
{
    uint64_t now = clock_ms();
    struct connection *c;
    TAILQ_FOREACH (c, &http->connections, link) {
        bool idle = c->phase == PHASE_HEAD || c->phase == PHASE_LINGERING ||
                    (c->phase == PHASE_FLUSHING && !c->account);
        if (idle && now - c->opened_ms >= min_age_ms) {
            destroy(c);
            return true;
        }
    }
    return false;
}

static bool make_room(struct http *http)
{
    while (http->count >= http->options.limits->max_connections)
        if (!drop_idle(http, 0))
            return false;
    return true;
}

bool http_free_descriptor(struct http *http)
{
    /* What an idle connection leaves goes to the reserve first. */
    bool whole = reserve_fill(&http->reserve);
    return (drop_idle(http, GRACE_MS) && whole) || reserve_release(&http->reserve);
}

void http_adopt(struct http *http, int fd)
{
    bool admitted = make_room(http);
    struct connection *c = mem_alloc(sizeof *c);
    c->http = http;
    c->fd = fd;
    c->opened_ms = clock_ms();
    c->closing = c->on_reserve = !reserve_fill(&http->reserve);
    c->input = buf_with_max(2 * READ_SIZE);
    c->outbox = outbox_new();
    c->readable = loop_event(http->events, fd, EV_READ | EV_PERSIST, on_readable, c);
    c->writable = loop_event(http->events, fd, EV_WRITE | EV_PERSIST, on_writable, c);
    c->hung_up = loop_event(http->events, -1, EV_PERSIST, check_hang_up, c);
    c->timer = loop_timer(http->events, on_deadline, c);
    c->next_turn = loop_timer(http->events, on_next_turn, c);
    TAILQ_INSERT_TAIL(&http->connections, c, link);
    http->count++;
    expect_progress(c);
    if (!admitted)
        refuse(c, 503, "the server has as many requests open as max_connections allows");
    advance(c);
}

struct http *http_new(struct event_base *events, const struct http_options *options)
{
    struct http *http = mem_alloc(sizeof *http);
    *http = (struct http){.events = events, .options = *options, .keep_alive = true};
    TAILQ_INIT(&http->connections);
    reserve_fill(&http->reserve);
    return http;
}

void http_free(struct http *http)
{
    if (!http)
        return;
    while (!TAILQ_EMPTY(&http->connections))
        destroy(TAILQ_FIRST(&http->connections));
    reserve_free(&http->reserve);
    free(http);
}

void http_stop_keep_alive(struct http *http)
{
    http->keep_alive = false;
}

void http_freeze(struct http *http)
{
    http->frozen = true;
    http->keep_alive = false;
}

size_t http_count_connections(const struct http *http)
{
    return http->count;
}

size_t http_count_busy(const struct http *http)
{
    size_t count = 0;
    const struct connection *c;
    TAILQ_FOREACH (c, &http->connections, link)
        count += c->phase != PHASE_HEAD && c->phase != PHASE_LINGERING;
    return count;
}
