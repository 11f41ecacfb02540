/* A signed URL, with which whoever has it reads or writes one file. It names no sandbox. No I/O. */
#pragma once

#include "http/head.h"

#include <sodium.h>

struct signature {
    unsigned char digest[crypto_hash_sha256_BYTES];
    crypto_hash_sha256_state start; /* of all that comes before the token */
    char end[24];                   /* and what comes after it */
};

/* Of the request's query. ERR_FORBIDDEN if it has expired. */
int signature_read(const char *query, bool writes, int64_t now_s, struct signature *out,
                   struct err *err);
/* In a time that does not depend on the token. */
bool signature_is_by(const struct signature *signature, const char *token);
