/* HTTP connections on the event loop.
 *
 * The handler sees a request as soon as its head is in, so that it can refuse before any of the
 * body is kept. No hook is ever called from within a function of this header. */
#pragma once

#include "http/address.h"
#include "http/head.h"
#include "http/reply.h"

#include <event2/event.h>

struct http;
/* A connection. The handler may use it from the head of a request until it ends the reply, or until
 * `closed` is called. */
struct connection;

struct http_limits {
    uint64_t max_connections;
    /* For a head, and for each 64 KiB of a body in either direction. May be UNLIMITED. */
    uint64_t client_timeout_ms;
    uint64_t idle_timeout_ms; /* between requests */
};

struct http_options {
    const struct http_limits *limits; /* borrowed; it may change */
    void (*request)(void *context, struct connection *connection, const struct http_head *head);
    /* Told of each problem document that is sent. */
    void (*refused)(void *context, int status);
    void *context;
};

struct http_hooks {
    void (*piece)(void *context, struct bytes data); /* of the request's body */
    void (*end)(void *context);                      /* the body is complete */
    void (*drained)(void *context);                  /* all that was sent has left */
    /* The client hung up, or broke a limit, before the reply ended. */
    void (*closed)(void *context);
    void *context;
};

#define HTTP_UNKNOWN_LENGTH UINT64_MAX
#define HTTP_REPLY_MAX GIB

struct http *http_new(struct event_base *events, const struct http_options *options);
void http_free(struct http *http);
/* Takes over a connected, non-blocking socket. */
void http_adopt(struct http *http, int fd);
/* The same for a socket that carries what `peer` sends over another. */
void http_adopt_for(struct http *http, int fd, const union address *peer);
/* For a listener that is out of descriptors: closes an idle connection, or else one of a reserve.
 * False if there is neither. While the reserve is not whole, a new connection gets 503, unless it
 * brings a GET or HEAD that the handler answers at once, as it does a probe of health. */
bool http_free_descriptor(struct http *http);
/* From now on each reply closes its connection. */
void http_stop_keep_alive(struct http *http);
/* No more requests reach the handler; replies may still be sent. */
void http_freeze(struct http *http);
size_t http_count_connections(const struct http *http);
/* Those with a request or a reply under way, but for upgraded ones, which may last for ever. */
size_t http_count_busy(const struct http *http);

/* While the end of this request's reply waits for a slow reader, its size is added to `*bytes`. */
void http_charge_to(struct connection *connection, uint64_t *bytes);
/* The handler either replies at once, or calls this. */
void http_accept(struct connection *connection, const struct http_hooks *hooks);
/* Stops or resumes `piece`, for a consumer that is behind. */
void http_pause_body(struct connection *connection, bool paused);

/* Each of these three is a whole reply. The first copies its body, so it is for small ones. The
 * second takes the buffer's data, and leaves it empty. */
void http_respond(struct connection *connection, const struct http_reply *reply, struct bytes body);
void http_respond_taking(struct connection *connection, const struct http_reply *reply,
                         struct buf *body);
void http_problem(struct connection *connection, int status, const char *headers,
                  const char *detail);

/* A reply in parts. While one of unknown length is open, a slow reader is not timed out: its source
 * has a deadline of its own. */
void http_begin(struct connection *connection, const struct http_reply *reply, uint64_t length);
/* For a reply that another server has framed, head and all. The connection ends with it. */
void http_begin_relay(struct connection *connection);
/* For a request that has all come, and that asked for it: answers 101, unless a relay passes that
 * on itself. From then on a chunked body flows each way, with no deadline. The client's goes to
 * `piece` and `end`. The connection ends with the reply. */
void http_upgrade(struct connection *connection);
/* After http_begin_relay(), for another protocol's upgrade: bytes flow each way as they are. */
void http_upgrade_raw(struct connection *connection);
/* This request and its reply may go on for ever: they have no deadline, and hold up no drain. */
void http_let_last(struct connection *connection);
void http_send(struct connection *connection, struct bytes data);
/* The same with no copy, for a large part. It leaves the buffer empty. */
void http_send_taking(struct connection *connection, struct buf *data);
/* Who is at the other end, in words, for the caller to free. */
char *http_describe_peer(const struct connection *connection);
/* Should the sender wait for `drained`? */
bool http_is_behind(const struct connection *connection);
/* Has all that was sent left? If not, `drained` or `closed` will follow. */
bool http_is_drained(const struct connection *connection);
/* Lets more wait in the kernel, so that the two sides wake each other less often. */
void http_expect_bulk(const struct connection *connection);
/* Ends our direction of an upgraded connection. http_end() must still follow. */
void http_end_sending(struct connection *connection);
void http_end(struct connection *connection);
/* Ends the connection, so that the client sees that the reply is not whole. */
void http_abort(struct connection *connection);
