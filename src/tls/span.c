#include "tls/span.h"

#include "base/fd.h"
#include "io/loop.h"

#include <errno.h>
#include <openssl/err.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define PIECE_SIZE (64 * KIB)

enum {
    ROUNDS_PER_TURN = 8,
    HANDSHAKE_MS = 10000, /* as a client; a server's is part of the parent's wait for a request */
    /* Once the parent has closed: for each piece that is left, and for how many spans. */
    PARTING_MS = 10000,
    PARTING_MAX = 256,
    /* Closing with input unread resets the connection, which can destroy what was just sent. */
    LINGER_MS = 2000,
};

#define WRONG_SCHEME                                                                               \
    "HTTP/1.1 400 Bad Request\r\nContent-Type: application/problem+json\r\nConnection: close\r\n"  \
    "\r\n{\"type\":\"about:blank\",\"title\":\"Bad Request\",\"status\":400,"                      \
    "\"detail\":\"this port speaks TLS: use https://\"}"

enum phase { SHAKING, FLOWING, LINGERING, OVER };

struct span {
    struct spans *all;
    SSL *ssl;
    int secure, plain;
    struct event *on_secure, *on_plain, *deadline, *next_turn;
    enum phase phase;
    struct buf inward, outward; /* read, and not yet taken by the other side */
    bool peer_ended, parent_ended;
    bool parting, awaited;
};

static void span_free(struct span *span)
{
    struct spans *all = span->all;
    event_free(span->on_secure);
    event_free(span->on_plain);
    event_free(span->deadline);
    event_free(span->next_turn);
    SSL_free(span->ssl);
    close(span->secure);
    close(span->plain);
    buf_free(&span->inward);
    buf_free(&span->outward);
    all->parting -= span->parting;
    all->open--;
    free(span);
    all->ended(all->context);
}

static bool must_wait(const struct span *span, int rc)
{
    int error = SSL_get_error(span->ssl, rc);
    return error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE;
}

static bool has_hung_up(int fd)
{
    return poll(&(struct pollfd){fd, POLLRDHUP}, 1, 0) == 1;
}

/* From here on the parent no longer counts it. */
static void part(struct span *span, uint64_t ms)
{
    span->all->parting += !span->parting;
    span->parting = true;
    loop_set_timer(span->deadline, ms);
    if (span->all->parting > PARTING_MAX)
        span->phase = OVER;
}

static void linger(struct span *span)
{
    shutdown(span->secure, SHUT_WR);
    shutdown(span->plain, SHUT_RDWR);
    span->phase = LINGERING;
    part(span, LINGER_MS);
}

static const char *handshake_fault(const struct span *span)
{
    long verified = SSL_get_verify_result(span->ssl);
    unsigned long error = ERR_peek_error();
    if (verified != X509_V_OK)
        return X509_verify_cert_error_string(verified);
    if (ERR_GET_REASON(error) == SSL_R_WRONG_VERSION_NUMBER)
        return "it does not speak TLS";
    return error && ERR_reason_error_string(error) ? ERR_reason_error_string(error) : "it hung up";
}

static void end_handshake(struct span *span, const char *fault)
{
    span->phase = fault ? OVER : FLOWING;
    if (!span->parting)
        event_del(span->deadline);
    if (!SSL_is_server(span->ssl))
        span->all->shaken(span->all->context, fault, span->awaited);
}

/* Each step returns whether it got anywhere. */

static bool shake(struct span *span)
{
    char unsent;
    ERR_clear_error();
    int rc = SSL_do_handshake(span->ssl);
    if (rc == 1) {
        end_handshake(span, NULL);
    } else if (ERR_GET_REASON(ERR_peek_error()) == SSL_R_HTTP_REQUEST) {
        fd_write_all(span->secure, WRONG_SCHEME, strlen(WRONG_SCHEME));
        linger(span);
    } else if (!must_wait(span, rc)) {
        end_handshake(span, handshake_fault(span));
    } else if (recv(span->plain, &unsent, 1, MSG_PEEK) == 0) {
        span->phase = OVER;
    }
    return span->phase != SHAKING;
}

static size_t read_peer(struct span *span, char *into)
{
    size_t used = 0;
    while (used < PIECE_SIZE) {
        ERR_clear_error();
        int len = SSL_read(span->ssl, into + used, (int)(PIECE_SIZE - used));
        if (len <= 0) {
            span->peer_ended = !must_wait(span, len);
            break;
        }
        used += (size_t)len;
    }
    return used;
}

static size_t read_parent(struct span *span, char *into)
{
    ssize_t len = read(span->plain, into, PIECE_SIZE);
    span->parent_ended = len == 0 || (len < 0 && errno != EAGAIN);
    return len < 0 ? 0 : (size_t)len;
}

/* What a side that has stopped reading can't take is dropped: its last words may be on their way.
 */

static size_t write_parent(struct span *span, struct bytes data)
{
    ssize_t len = write(span->plain, data.data, data.len);
    return len >= 0 ? (size_t)len : errno == EAGAIN ? 0 : data.len;
}

static size_t write_peer(struct span *span, struct bytes data)
{
    size_t used = 0;
    while (used < data.len) {
        ERR_clear_error();
        int len = SSL_write(span->ssl, data.data + used, (int)(data.len - used));
        if (len <= 0)
            return must_wait(span, len) ? used : data.len;
        used += (size_t)len;
    }
    return used;
}

/* An idle connection holds no buffer. */
static bool move(struct span *span, struct buf *held, bool ended,
                 size_t (*take)(struct span *, char *), size_t (*give)(struct span *, struct bytes))
{
    if (held->len) {
        size_t given = give(span, buf_bytes(held));
        buf_consume(held, given);
        if (!held->len)
            buf_free(held);
        return given > 0;
    }
    char piece[PIECE_SIZE];
    size_t len = ended ? 0 : take(span, piece);
    size_t given = len ? give(span, (struct bytes){piece, len}) : 0;
    if (given < len)
        buf_add(held, piece + given, len - given);
    return len > 0;
}

static bool flow(struct span *span)
{
    bool came = move(span, &span->inward, span->peer_ended, read_peer, write_parent);
    bool went = move(span, &span->outward, span->parent_ended, read_parent, write_peer);
    /* A server's parent may leave a body unread, and must still learn that the client has gone. */
    bool abandoned =
        !came && SSL_is_server(span->ssl) && span->inward.len && has_hung_up(span->secure);
    if (abandoned || (span->peer_ended && !span->inward.len)) {
        span->phase = OVER;
    } else if (span->parent_ended && !span->outward.len) {
        SSL_shutdown(span->ssl);
        linger(span);
    } else if (went && span->parting) {
        part(span, PARTING_MS);
    }
    return came || went || span->phase != FLOWING;
}

static bool discard(struct span *span)
{
    char piece[PIECE_SIZE];
    ssize_t len = read(span->secure, piece, sizeof piece);
    if (len == 0 || (len < 0 && errno != EAGAIN))
        span->phase = OVER;
    return len > 0;
}

/* The events are edges, so it goes on until nothing moves. */
static void on_event(int fd, short what, void *context)
{
    static bool (*const steps[])(struct span *) = {shake, flow, discard};
    struct span *span = context;
    (void)what;
    if (fd == span->plain && !span->parting && has_hung_up(fd))
        part(span, PARTING_MS);
    int rounds = 0;
    while (span->phase != OVER && rounds < ROUNDS_PER_TURN && steps[span->phase](span))
        rounds++;
    if (span->phase == OVER)
        span_free(span);
    else if (rounds == ROUNDS_PER_TURN)
        loop_set_timer(span->next_turn, 0);
}

static void on_deadline(int fd, short what, void *context)
{
    (void)fd, (void)what;
    struct span *span = context;
    if (span->phase == SHAKING)
        end_handshake(span, "it did not finish the handshake in time");
    span_free(span);
}

void span_start(struct spans *spans, SSL *ssl, int secure_fd, int plain_fd, bool awaited)
{
    const short edges = EV_READ | EV_WRITE | EV_CLOSED | EV_ET | EV_PERSIST;
    struct span *span = mem_alloc(sizeof *span);
    *span = (struct span){spans, ssl, secure_fd, plain_fd, .awaited = awaited};
    span->inward = span->outward = buf_with_max(PIECE_SIZE);
    span->on_secure = loop_event(spans->events, secure_fd, edges, on_event, span);
    span->on_plain = loop_event(spans->events, plain_fd, edges, on_event, span);
    span->deadline = loop_timer(spans->events, on_deadline, span);
    span->next_turn = loop_timer(spans->events, on_event, span);
    spans->open++;
    SSL_set_mode(ssl, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                          SSL_MODE_RELEASE_BUFFERS);
    if (!SSL_is_server(ssl))
        loop_set_timer(span->deadline, HANDSHAKE_MS);
    if (!SSL_set_fd(ssl, secure_fd) || fd_set_nonblocking(secure_fd) < 0 ||
        fd_set_nonblocking(plain_fd) < 0 || event_add(span->on_secure, NULL) < 0 ||
        event_add(span->on_plain, NULL) < 0)
        span_free(span);
}
