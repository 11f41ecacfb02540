/* A server's own certificate and key, and how it knows its fellow replicas. */
#pragma once

#include "base/buf.h"
#include "base/err.h"

#include <openssl/ssl.h>

/* For TLS 1.2 or later. NULL, with what is wrong with the pair, on failure. */
SSL_CTX *identity_context_new(struct bytes chain_pem, struct bytes key_pem, struct err *err);
/* Lets the server of `connection`, whose certificate must still be trusted, prove one of the DNS
 * names of `own` in the place of its address, or be `own` itself. */
void identity_accept_fellow(SSL *connection, SSL_CTX *own);
