/* TLS for a program that has none. A confined helper takes a TCP socket, and gives back a Unix
 * socket that carries the same bytes in the clear. When either end closes, so does the other.
 *
 * The helper is tls/bridge.c. It leaves when its queue is closed and its connections have ended. */
#pragma once

#include "base/err.h"

#include <sys/types.h>

#define TLS_BRIDGE_NAME "fumehood-tls"
/* What the helper says when all is well. Anything else says what is wrong. */
#define TLS_BRIDGE_OK "ok"

/* The last three hold PEM. A client has no chain and no key, and a lone server no roots. */
enum { TLS_FD_QUEUE, TLS_FD_CHAIN, TLS_FD_KEY, TLS_FD_ROOTS, TLS_FD_COUNT };

/* The first byte of an order. The peer's host follows. */
enum tls_part {
    TLS_AS_SERVER = 's',
    TLS_AS_CLIENT = 'c',  /* the helper says how its handshake went */
    TLS_AS_REPLICA = 'r', /* the peer may have one of our own names; only a failure is told */
};

struct tls_bridge {
    int queue; /* -1 if there is no helper */
    pid_t pid;
};

/* Borrows the descriptors. The helper then says whether it can work with them. */
int tls_bridge_start(struct tls_bridge *bridge, int chain_fd, int key_fd, int roots_fd,
                     struct err *err);
/* The helper's next word: 0, -EPROTO with what it said, -EPIPE if it is gone, or -ETIMEDOUT. */
int tls_bridge_hear(const struct tls_bridge *bridge, int timeout_ms, struct err *err);
/* Borrows the connected `tcp_fd`. Returns the blocking socket to use instead, or a negative errno.
 */
int tls_bridge_wrap(const struct tls_bridge *bridge, enum tls_part part, const char *host,
                    int tcp_fd);
/* Waits that long for the helper to finish, and then kills it. */
void tls_bridge_stop(struct tls_bridge *bridge, int patience_ms);
