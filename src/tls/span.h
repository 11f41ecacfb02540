/* One connection of the bridge: moves bytes between a TLS peer and a socket of our parent's.
 *
 * The parent keeps the deadlines and the count of connections, as it does without TLS: it closes
 * its end, and the span follows. Only what is left to deliver after that has a deadline here. */
#pragma once

#include <event2/event.h>
#include <openssl/ssl.h>
#include <stdbool.h>

/* What all spans share. */
struct spans {
    struct event_base *events;
    /* Told how the handshake of each span that is a client went; `fault` is NULL if well. */
    void (*shaken)(void *context, const char *fault, bool awaited);
    void (*ended)(void *context);
    void *context;
    size_t open, parting; /* the spans' own */
};

/* Takes `ssl`, which has no descriptor yet, and both sockets. `awaited` is for shaken(). */
void span_start(struct spans *spans, SSL *ssl, int secure_fd, int plain_fd, bool awaited);
