#include "http/body.h"

#define LINE_LEN_MAX KIB
#define TRAILER_MAX (16 * KIB)
#define CHUNK_MAX (((uint64_t)1 << 60) - 1)
#define PASSED_CHUNK_MAX (64 * GIB - 1)

struct http_body http_body_of(struct http_framing framing)
{
    if (framing.kind == HTTP_CHUNKED)
        return (struct http_body){HTTP_BODY_CHUNK_SIZE};
    if (framing.kind == HTTP_UNTIL_CLOSE)
        return (struct http_body){HTTP_BODY_OPEN};
    return (struct http_body){framing.length ? HTTP_BODY_SIZED : HTTP_BODY_DONE, framing.length};
}

struct http_body http_body_to_pass_on(struct http_framing framing)
{
    struct http_body body = http_body_of(framing);
    body.passed_on = true;
    return body;
}

/* The length of the first line with its CRLF, 0 if it is not whole, or -1 if it is malformed. */
static ssize_t line_length(struct bytes input, size_t text_max)
{
    size_t at = 0;
    for (; at < input.len && !http_is_control(input.data[at]); at++)
        if (at == text_max)
            return -1;
    if (at == input.len || (input.data[at] == '\r' && at + 1 == input.len))
        return 0;
    return input.data[at] == '\r' && input.data[at + 1] == '\n' ? (ssize_t)at + 2 : -1;
}

static bool read_chunk_size(struct http_body *body, struct bytes line)
{
    size_t at = 0;
    for (; at < line.len && http_hex_value(line.data[at]) >= 0; at++) {
        body->left = 16 * body->left + (uint64_t)http_hex_value(line.data[at]);
        if (body->left > (body->passed_on ? PASSED_CHUNK_MAX : CHUNK_MAX))
            return false;
    }
    body->state = body->left ? HTTP_BODY_CHUNK : HTTP_BODY_TRAILER;
    return at > 0 && (at == line.len || (line.data[at] == ';' && !body->passed_on));
}

static bool read_line(struct http_body *body, struct bytes line)
{
    if (body->state == HTTP_BODY_CHUNK_SIZE)
        return read_chunk_size(body, line);
    if (line.len == 0)
        body->state = body->state == HTTP_BODY_CHUNK_END ? HTTP_BODY_CHUNK_SIZE : HTTP_BODY_DONE;
    body->trailer_len += line.len;
    return body->trailer_len <= TRAILER_MAX;
}

static ssize_t take_line(struct http_body *body, struct bytes input, struct err *err)
{
    bool empty =
        body->state == HTTP_BODY_CHUNK_END || (body->state == HTTP_BODY_TRAILER && body->passed_on);
    ssize_t len = line_length(input, empty ? 0 : LINE_LEN_MAX - 2);
    if (len < 0 || (len > 0 && !read_line(body, (struct bytes){input.data, (size_t)len - 2})))
        return err_set(err, -400, "the chunked body is malformed");
    return len;
}

static size_t take_content(struct http_body *body, size_t available)
{
    size_t len = available < body->left ? available : body->left;
    body->left -= len;
    if (!body->left)
        body->state = body->state == HTTP_BODY_SIZED ? HTTP_BODY_DONE : HTTP_BODY_CHUNK_END;
    return len;
}

ssize_t http_body_next(struct http_body *body, struct bytes input, struct bytes *piece,
                       struct err *err)
{
    *piece = (struct bytes){input.data, 0};
    if (body->state == HTTP_BODY_OPEN)
        piece->len = input.len;
    else if (body->state == HTTP_BODY_SIZED || body->state == HTTP_BODY_CHUNK)
        piece->len = take_content(body, input.len);
    else if (body->state != HTTP_BODY_DONE)
        return take_line(body, input, err);
    return (ssize_t)piece->len;
}

bool http_body_is_done(const struct http_body *body)
{
    return body->state == HTTP_BODY_DONE;
}

bool http_body_may_end(const struct http_body *body)
{
    return body->state == HTTP_BODY_DONE || body->state == HTTP_BODY_OPEN;
}

size_t http_body_skip(struct http_body *body, size_t available)
{
    bool arrived = body->state == HTTP_BODY_SIZED && body->left <= available;
    return arrived ? take_content(body, available) : 0;
}
