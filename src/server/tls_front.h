/* The server's TLS, by way of egress/tls_bridge.h. Each certificate has a helper of its own, so a
 * reload disturbs no connection, and a pair is in force only once a helper has accepted it. */
#pragma once

#include "http/listener.h"
#include "service/config.h"

struct tls_front;

/* Gives NULL if the configuration has no certificate. It waits for the helper's verdict. */
int tls_front_new(struct event_base *events, const struct config *config, struct tls_front **out,
                  struct err *err);
/* Lets the replies that are on their way leave first, for a few seconds. Accepts NULL. */
void tls_front_free(struct tls_front *front);
/* Reads the files again. What is wrong with them is logged, and the old pair stays. */
void tls_front_reload(struct tls_front *front, const struct config *config);

struct listener_wrapper tls_front_wrapper(struct tls_front *front);
/* Borrows a connection to another replica. Returns the socket to use instead, which does not block,
 * or a negative errno. */
int tls_front_to_replica(struct tls_front *front, int tcp_fd, const union address *address);
