#include "e2b/signature.h"

#include "base/text.h"

#include <stdio.h>
#include <string.h>

#define VERSION "v1_"

static void absorb(crypto_hash_sha256_state *state, const char *text)
{
    crypto_hash_sha256_update(state, (const unsigned char *)text, strlen(text));
}

static bool read_digest(const char *text, struct signature *out)
{
    size_t len = 0;
    return text && text_starts(text, VERSION) &&
           sodium_base642bin(out->digest, sizeof out->digest, text + strlen(VERSION),
                             strlen(text) - strlen(VERSION), NULL, &len, NULL,
                             sodium_base64_VARIANT_ORIGINAL_NO_PADDING) == 0 &&
           len == sizeof out->digest;
}

int signature_read(const char *query, bool writes, int64_t now_s, struct signature *out,
                   struct err *err)
{
    AUTO_FREE char *text = http_unescape(http_query_value(query, "signature"), false);
    AUTO_FREE char *path = http_unescape(http_query_value(query, "path"), true);
    AUTO_FREE char *user = http_unescape(http_query_value(query, "username"), true);
    struct bytes expiry = http_query_value(query, "signature_expiration");
    uint64_t last_s = INT64_MAX;
    if (!path || !user || strchr(user, ':') || !read_digest(text, out) ||
        (expiry.data && !http_parse_number(expiry, &last_s)))
        return err_refuse(err, ERR_INVALID, "the signature is not valid");
    if ((int64_t)last_s < now_s)
        return err_refuse(err, ERR_FORBIDDEN, "the signature has expired");
    AUTO_FREE char *start = mem_printf("%s:%s:%s:", path, writes ? "write" : "read", user);
    crypto_hash_sha256_init(&out->start);
    absorb(&out->start, start);
    snprintf(out->end, sizeof out->end, "%s%.*s", expiry.data ? ":" : "", (int)expiry.len,
             expiry.data ? expiry.data : "");
    return 0;
}

bool signature_is_by(const struct signature *signature, const char *token)
{
    crypto_hash_sha256_state state = signature->start;
    unsigned char digest[sizeof signature->digest];
    absorb(&state, token);
    absorb(&state, signature->end);
    crypto_hash_sha256_final(&state, digest);
    return sodium_memcmp(digest, signature->digest, sizeof digest) == 0;
}
