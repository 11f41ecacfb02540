/* The set of a server's connections, and who gives way when it is full. */
#include "base/clock.h"
#include "http/connection_life.h"
#include "http/reserve.h"

#include <sys/queue.h>

/* When descriptors are short, a newcomer has this long to speak before it must give way. */
#define GRACE_MS 100

struct seat {
    TAILQ_ENTRY(seat) link;
    struct http *http;
    struct connection *connection;
    uint64_t opened_ms;
};

struct http {
    struct connection_terms terms;
    TAILQ_HEAD(, seat) seats; /* the one longest without a request comes first */
    size_t count;
    struct reserve reserve;
};

static void on_rested(void *context)
{
    struct seat *seat = context;
    TAILQ_REMOVE(&seat->http->seats, seat, link);
    TAILQ_INSERT_TAIL(&seat->http->seats, seat, link);
}

static void on_gone(void *context)
{
    AUTO_FREE struct seat *seat = context;
    TAILQ_REMOVE(&seat->http->seats, seat, link);
    seat->http->count--;
    reserve_fill(&seat->http->reserve);
}

static bool drop_idle(struct http *http, uint64_t min_age_ms)
{
    uint64_t now = clock_ms();
    struct seat *seat;
    TAILQ_FOREACH (seat, &http->seats, link) {
        if (connection_may_give_way(seat->connection) && now - seat->opened_ms >= min_age_ms) {
            connection_free(seat->connection);
            return true;
        }
    }
    return false;
}

static bool make_room(struct http *http)
{
    while (http->count >= http->terms.options.limits->max_connections)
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
    http_adopt_for(http, fd, NULL);
}

void http_adopt_for(struct http *http, int fd, const union address *peer)
{
    const char *refusal =
        make_room(http) ? NULL : "the server has as many requests open as max_connections allows";
    struct seat *seat = mem_alloc(sizeof *seat);
    *seat = (struct seat){.http = http, .opened_ms = clock_ms()};
    seat->connection = connection_new(&http->terms, seat, fd, peer, !reserve_fill(&http->reserve));
    TAILQ_INSERT_TAIL(&http->seats, seat, link);
    http->count++;
    connection_start(seat->connection, refusal);
}

struct http *http_new(struct event_base *events, const struct http_options *options)
{
    struct http *http = mem_alloc(sizeof *http);
    http->terms = (struct connection_terms){events, *options, .keep_alive = true,
                                            .rested = on_rested, .gone = on_gone};
    TAILQ_INIT(&http->seats);
    reserve_fill(&http->reserve);
    return http;
}

void http_free(struct http *http)
{
    if (!http)
        return;
    while (!TAILQ_EMPTY(&http->seats))
        connection_free(TAILQ_FIRST(&http->seats)->connection);
    reserve_free(&http->reserve);
    free(http);
}

void http_stop_keep_alive(struct http *http)
{
    http->terms.keep_alive = false;
}

void http_freeze(struct http *http)
{
    http->terms.frozen = true;
    http->terms.keep_alive = false;
}

size_t http_count_connections(const struct http *http)
{
    return http->count;
}

size_t http_count_busy(const struct http *http)
{
    size_t count = 0;
    const struct seat *seat;
    TAILQ_FOREACH (seat, &http->seats, link)
        count += connection_is_busy(seat->connection);
    return count;
}
