/* The certificates that we issue. Each function returns NULL on failure. */
#pragma once

#include "egress/target.h"

#include <openssl/x509.h>

/* One side of a certificate. */
struct identity {
    EVP_PKEY *key;
    X509 *certificate;
};

EVP_PKEY *certificates_new_key(void);
/* Signed by itself, and able to vouch for `hosts` alone, which are as in network.allow. */
X509 *certificates_new_authority(EVP_PKEY *key, const struct strlist *hosts);
X509 *certificates_new_server(const struct identity *authority, EVP_PKEY *key,
                              const struct target *target);
