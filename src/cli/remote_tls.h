/* TLS for --server https://. It trusts the file that SERVER_CA_VARIABLE or SSL_CERT_FILE names, or
 * else the host's authorities. */
#pragma once

#include "egress/tls_bridge.h"

#define SERVER_CA_VARIABLE "FUMEHOOD_SERVER_CA"

/* Borrows `tcp_fd`. Once the server has proved that it is `host`, returns the socket to use
 * instead. Stop `bridge` after closing that, and after a failure too. */
int remote_tls_open(struct tls_bridge *bridge, int tcp_fd, const char *host, struct err *err);
