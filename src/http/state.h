/* What http.c, which reads requests, shares with http_reply.c, which writes the answers. */
#pragma once

#include "base/clock.h"
#include "base/layer.h"
#include "http/connection.h"

#include <sys/queue.h>

/* A client earns more time with each of these that it moves. */
#define PROGRESS_STEP (64 * KIB)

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
    struct event *readable, *writable, *hung_up, *timer;
    enum phase phase;
    bool broken;
    uint64_t progress;

    struct buf input;
    size_t input_used;
    char *head_text;
    struct http_head head;
    struct http_body body;
    bool paused;
    struct http_hooks hooks;

    struct buf output;
    size_t output_sent;
    uint64_t *account;
    uint64_t charged;
    bool replying, chunking, patient, closing;
};

struct http {
    struct event_base *events;
    struct http_options options;
    TAILQ_HEAD(, connection) connections; /* the one longest without a request comes first */
    size_t count;
    bool keep_alive;
    bool frozen;
};

static inline void set_deadline(struct connection *c, uint64_t ms)
{
    c->progress = 0;
    if (ms == UNLIMITED) {
        evtimer_del(c->timer);
        return;
    }
    struct timeval interval = clock_interval(ms);
    evtimer_add(c->timer, &interval);
}

static inline void expect_progress(struct connection *c)
{
    set_deadline(c, c->http->options.limits->client_timeout_ms);
}

static inline void note_progress(struct connection *c, size_t len)
{
    c->progress += len;
    if (c->progress >= PROGRESS_STEP)
        expect_progress(c);
}

/* Has advance() called from the loop, where it is safe to call hooks and to free. */
static inline void wake(struct connection *c)
{
    event_active(c->writable, EV_TIMEOUT, 0);
}

static inline void break_off(struct connection *c)
{
    c->broken = true;
    wake(c);
}

static inline struct bytes unread(const struct connection *c)
{
    return (struct bytes){buf_text(&c->input) + c->input_used, c->input.len - c->input_used};
}

static inline size_t unsent(const struct connection *c)
{
    return c->output.len - c->output_sent;
}

/* Writes at once, and keeps only what the socket has no room for. */
void http_transmit(struct connection *c, struct bytes data);
/* Writes more of what was kept. */
void http_flush(struct connection *c);
