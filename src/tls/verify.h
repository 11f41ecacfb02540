/* TLS to a server, which must prove its name. */
#pragma once

#include "base/buf.h"

#include <openssl/ssl.h>

/* For TLS 1.2 or later, and HTTP/1.1. It trusts the PEM in `roots` alone, which it borrows for the
 * life of the process. NULL on failure. */
SSL_CTX *verify_context_new(struct bytes roots);
/* A connection whose handshake fails unless the server is `host`, a name or an address. */
SSL *verify_connection_new(SSL_CTX *context, const char *host);
