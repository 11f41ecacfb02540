/* The other side of http/connection.h: for http/connections.c, which keeps them. */
#pragma once

#include "http/connection.h"

/* What all connections of one server go by. Borrowed; it may change. */
struct connection_terms {
    struct event_base *events;
    struct http_options options;
    bool keep_alive;
    bool frozen;
    void (*rested)(void *seat); /* it waits for another request */
    void (*gone)(void *seat);   /* its descriptor is closed */
};

/* With `on_reserve`, its descriptor must come back soon. `peer` is NULL if the socket knows it. */
struct connection *connection_new(const struct connection_terms *terms, void *seat, int fd,
                                  const union address *peer, bool on_reserve);
/* With a `refusal`, that is all it says. It may be gone when this returns. */
void connection_start(struct connection *connection, const char *refusal);
void connection_free(struct connection *connection);

/* As http_count_busy() counts. */
bool connection_is_busy(const struct connection *connection);
/* One with no request under way gives way to a newcomer, so that silent ones can't lock the others
 * out. So does one whose unread reply is charged to nobody. */
bool connection_may_give_way(const struct connection *connection);
