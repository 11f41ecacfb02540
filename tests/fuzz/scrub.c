/* A text comes out the same however it is divided. The first two bytes give the size of the pieces
 * and the length of the value, which follows them. */
#include "egress/scrub.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check(const struct secret *secret, struct bytes text, size_t step)
{
    struct scrub scrub = {0};
    scrub_add_secret(&scrub, secret);
    AUTO_BUF whole = buf_with_max(64 * MIB);
    AUTO_BUF divided = buf_with_max(64 * MIB);
    scrub_whole(&scrub, text, &whole);
    for (size_t at = 0; at < text.len; at += step)
        scrub_pass(&scrub,
                   (struct bytes){text.data + at, text.len - at < step ? text.len - at : step},
                   false, &divided);
    scrub_pass(&scrub, bytes_of(""), true, &divided);
    if (whole.len != divided.len || memcmp(buf_text(&whole), buf_text(&divided), whole.len) != 0 ||
        bytes_contain(buf_bytes(&whole), secret->value))
        abort();
    scrub_free(&scrub);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 2 || size - 2 < data[1])
        return 0;
    AUTO_SECRETS secrets = {0};
    struct bytes value = {(const char *)data + 2, data[1]};
    if (secrets_add(&secrets, "KEY", &(struct strlist){0}, value, NULL) < 0)
        return 0;
    /* One that can be no part of any value. */
    memcpy(secrets.items[0].placeholder, "\1", 2);
    check(secrets.items, (struct bytes){value.data + value.len, size - 2 - value.len}, 1 + data[0]);
    return 0;
}
