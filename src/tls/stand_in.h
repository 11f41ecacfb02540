/* TLS towards the run, in which the proxy stands in for a server. */
#pragma once

#include "egress/target.h"

#include <openssl/ssl.h>

/* It lasts as long as the process. */
struct stand_in;

/* From the authority's key and certificate, as egress/authority.h gives them. NULL on failure. */
struct stand_in *stand_in_new(struct bytes key, struct bytes certificate);
/* A connection whose handshake fails if the client asks for another host than `target`, which it
 * borrows, or can't speak HTTP/1.1. NULL on failure. */
SSL *stand_in_accept(struct stand_in *stand_in, const struct target *target);
/* Did the handshake fail for the first of those? */
bool stand_in_was_misnamed(const SSL *ssl);
