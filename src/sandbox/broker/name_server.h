/* Answers the DNS queries of programs that resolve names themselves, as Go's and c-ares do.
 *
 * In a network of its own, the run sends them to a UDP socket on its loopback. In the host's it may
 * have no UDP at all. It gets an unconnected Unix socket in the place of each such socket, and once
 * it connects that to port 53, one end of a pair whose other end we serve. */
#pragma once

#include "sandbox/broker/call.h"

/* Takes `udp_fd`, which may be -1. NULL, with errno set, on failure. */
struct name_server *name_server_new(struct names *names, int udp_fd);
/* Readable when name_server_serve() has work. */
int name_server_fd(const struct name_server *server);
void name_server_serve(struct name_server *server);
/* Returns the run's end of a new pair, or a negative errno. */
int name_server_connect(struct name_server *server);

/* Answers socket() for UDP. */
long broker_datagram_socket(struct call *call);
