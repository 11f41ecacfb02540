/* Where a policy allows a port of the host's loopback, clients must send all of `localhost` to the
 * proxy. So the proxy can ask the engine for a connection to a listener of the run's own.
 *
 * A question is a port. Its answer is a byte, with the socket if there is one. They keep their
 * order.
 */
#pragma once

#include "sandbox/init_link.h"

/* The engine's side. Gives the proxy's end in `*peer`. NULL with errno set on failure. */
struct own_ports_desk *own_ports_desk_new(struct init_link *init, int *peer);
/* Accepts NULL. */
void own_ports_desk_free(struct own_ports_desk *desk);

/* The proxy's side, which lasts as long as the process. */
struct own_ports *own_ports_new(struct event_base *events, int fd);
/* `done` is called once, never from within this call, with a socket to take, or -1. */
void own_ports_ask(struct own_ports *ports, uint16_t port, void (*done)(void *context, int fd),
                   void *context);
