/* The input as a server's response, as the command line reads it. */
#include "http/body.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void require(bool holds)
{
    if (!holds)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes input = {(const char *)data, size};
    struct http_response response, partial;
    struct http_framing framing;
    ssize_t len = http_parse_response(input, &response);
    if (len <= 0 || http_response_framing(&response, &framing) < 0)
        return 0;
    require(http_parse_response((struct bytes){input.data, (size_t)len - 1}, &partial) == 0);
    uint64_t seconds;
    http_parse_number(http_find_field(&response.lines, "Retry-After"), &seconds);

    struct http_body body = http_body_of(framing);
    AUTO_BUF content = buf_with_max(size);
    while (len > 0) {
        require((size_t)len <= input.len);
        input = (struct bytes){input.data + len, input.len - (size_t)len};
        struct bytes piece;
        len = http_body_next(&body, input, &piece, NULL);
        require(buf_add(&content, piece.data, piece.len) == 0);
    }
    if (framing.kind == HTTP_SIZED)
        require(http_body_is_done(&body) == (content.len == framing.length));
    return 0;
}
