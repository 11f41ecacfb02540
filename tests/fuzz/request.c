/* What a client sends: a head, a body in either framing, and the JSON in it for every route. */
#include "http/body.h"
#include "http/head.h"
#include "server/body.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void require(bool holds)
{
    if (!holds)
        abort();
}

/* Returns where the request ends, 0 if it does not, or an error. `step` bytes arrive at a time. */
static ssize_t read_body(const struct http_head *head, struct bytes input, size_t step,
                         struct buf *content)
{
    struct http_body body = http_body_of(http_head_framing(head));
    size_t used = 0, arrived = 0;
    while (!http_body_is_done(&body)) {
        struct bytes piece;
        ssize_t len =
            http_body_next(&body, (struct bytes){input.data + used, arrived - used}, &piece, NULL);
        if (len < 0 || (len == 0 && arrived == input.len))
            return len;
        if (len == 0)
            arrived += step < input.len - arrived ? step : input.len - arrived;
        used += (size_t)len;
        buf_add(content, piece.data, piece.len);
    }
    return (ssize_t)used + 1;
}

static void read_as(struct bytes text, unsigned use)
{
    struct err err;
    struct body body;
    AUTO_BUF copy = buf_with_max(text.len);
    buf_add(&copy, text.data, text.len);
    body_read(&copy, use, &body, &err);
    /* A remote caller names nothing on the host. */
    require((use & BODY_PRIVATE) ||
            (!body.policy.file && !body.policy.base_dir && !body.policy.default_python &&
             !body.policy.profile && !body.request.caller && !body.request.inherited));
    body_free(&body);
}

/* As the inside of a string, it must mean to us what it means to jansson. */
static void check_unescaping(struct bytes inside)
{
    AUTO_BUF text = buf_with_max(inside.len + 2);
    buf_add_text(&text, "\"");
    buf_add(&text, inside.data, inside.len);
    buf_add_text(&text, "\"");
    if (json_text_string_end(buf_bytes(&text), 0) != text.len - 1)
        return;
    json_auto_t *theirs = json_loadb(text.data, text.len, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
    ssize_t len = json_text_unescape(text.data + 1, inside.len);
    require(theirs ? len == (ssize_t)json_string_length(theirs) &&
                         memcmp(text.data + 1, json_string_value(theirs), (size_t)len) == 0
                   : len < 0);
}

static void read_fields(struct bytes text)
{
    check_unescaping(text);
    for (unsigned use = 1; use < BODY_PRIVATE; use <<= 1) {
        read_as(text, use);
        read_as(text, use | BODY_PRIVATE | BODY_ATTACHED);
    }
}

/* These are written into the request that goes to another replica. */
static void check_head(const struct http_head *head)
{
    require(head->path[0] == '/' && !strpbrk(head->path, " \r\n") &&
            !strpbrk(head->query, " \r\n"));
    require(!head->chunked || !head->length);
    for (size_t i = 0; i < head->header_count; i++)
        require(!strpbrk(head->headers[i].name, ": \r\n") &&
                !strpbrk(head->headers[i].value, "\r\n"));
    free(http_unescape(bytes_of(head->path), false));
    free(http_unescape(http_query_value(head->query, "path"), true));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct bytes input = {(const char *)data, size};
    read_fields(input);
    CLEANUP(http_head_free) struct http_head head = {0};
    ssize_t len = http_head_read(input, &head, NULL);
    if (len <= 0)
        return 0;
    CLEANUP(http_head_free) struct http_head partial = {0};
    require(http_head_read((struct bytes){input.data, (size_t)len - 1}, &partial, NULL) == 0);
    check_head(&head);

    /* How the bytes are divided on the way must not change what they mean. */
    struct bytes rest = {input.data + len, size - (size_t)len};
    AUTO_BUF whole = buf_with_max(size);
    AUTO_BUF dripped = buf_with_max(size);
    require(read_body(&head, rest, size, &whole) == read_body(&head, rest, 1, &dripped));
    require(whole.len == dripped.len &&
            memcmp(buf_text(&whole), buf_text(&dripped), whole.len) == 0);
    read_fields(buf_bytes(&whole));
    return 0;
}
