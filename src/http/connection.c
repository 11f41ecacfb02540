/* Connections: admitting them, reading their requests, and their deadlines. */
#include "http/state.h"

#include "base/clock.h"
#include "base/text.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#define READ_SIZE (64 * KIB)
/* Closing with unread input resets the connection, which can destroy the refusal just sent. */
#define LINGER_MS 2000
#define HANG_UP_CHECK_MS 50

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
    close(c->fd);
    buf_free(&c->input);
    buf_free(&c->output);
    free(c->head_text);
    free(c);
}

void http_accept(struct connection *c, const struct http_hooks *hooks)
{
    c->hooks = *hooks;
    if (c->head.expects_continue && c->body.state != BODY_DONE)
        http_transmit(c, bytes_of("HTTP/1.1 100 Continue\r\n\r\n"));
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

/* Each step returns whether another may follow at once. */

static bool step_head(struct connection *c)
{
    struct err err;
    ssize_t rc = http_head_length(unread(c), &err);
    if (rc == 0)
        return false;
    if (rc > 0) {
        c->head_text = mem_copy(unread(c).data, (size_t)rc);
        c->input_used += (size_t)rc;
        rc = http_parse_head(c->head_text, &c->head, &err);
    }
    if (rc < 0) {
        refuse(c, (int)-rc, err.text);
        return true;
    }
    c->body = http_body_of(&c->head);
    c->phase = PHASE_BODY;
    expect_progress(c);
    c->http->options.request(c->http->options.context, c, &c->head);
    return true;
}

static bool step_body(struct connection *c)
{
    if (c->paused)
        return false;
    if (c->body.state == BODY_DONE) {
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
    if (unsent(c))
        return false;
    settle_account(c);
    if (c->closing) {
        shutdown(c->fd, SHUT_WR);
        c->phase = PHASE_LINGERING;
        set_deadline(c, LINGER_MS);
        return true;
    }
    free(mem_take(&c->head_text));
    c->head.method = NULL;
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
    (void)c;
    return false;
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
    while (!c->broken && !c->http->frozen && steps[c->phase](c))
        continue;
    if (c->broken)
        destroy(c);
    else
        watch_input(c);
}

static void on_readable(int fd, short what, void *context)
{
    (void)what;
    struct connection *c = context;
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
    if (unsent(c) && !c->broken)
        http_flush(c);
    advance(c);
}

/* While we read no more. libevent's EV_CLOSED misses a reset, and then spins. */
static void check_hang_up(int fd, short what, void *context)
{
    (void)fd, (void)what;
    struct connection *c = context;
    if (poll(&(struct pollfd){c->fd, POLLRDHUP}, 1, 0) > 0)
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

/* A connection with no request under way gives way to a newcomer, so that silent ones can't lock
 * the others out. So does one whose unread reply is charged to nobody. */
static bool make_room(struct http *http)
{
    uint64_t max = http->options.limits->max_connections;
    for (struct connection *c = TAILQ_FIRST(&http->connections), *next; c && http->count >= max;
         c = next) {
        next = TAILQ_NEXT(c, link);
        if (c->phase == PHASE_HEAD || c->phase == PHASE_LINGERING ||
            (c->phase == PHASE_FLUSHING && !c->account))
            destroy(c);
    }
    return http->count < max;
}

void http_adopt(struct http *http, int fd)
{
    bool admitted = make_room(http);
    struct connection *c = mem_alloc(sizeof *c);
    c->http = http;
    c->fd = fd;
    c->input = buf_with_max(2 * READ_SIZE);
    c->output = buf_with_max(HTTP_REPLY_MAX + MIB);
    c->readable = event_new(http->events, fd, EV_READ | EV_PERSIST, on_readable, c);
    c->writable = event_new(http->events, fd, EV_WRITE | EV_PERSIST, on_writable, c);
    c->hung_up = event_new(http->events, -1, EV_PERSIST, check_hang_up, c);
    c->timer = evtimer_new(http->events, on_deadline, c);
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
    return http;
}

void http_free(struct http *http)
{
    while (http && !TAILQ_EMPTY(&http->connections))
        destroy(TAILQ_FIRST(&http->connections));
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
