#include "egress/reply_filter.h"

#include "http/write.h"

#include <stdio.h>
#include <string.h>

enum { SWITCHING_PROTOCOLS = 101 };

/* Room for a chunk's size, which is known only once its data has been scrubbed. */
#define CHUNK_START "000000\r\n"
_Static_assert(REPLY_PENDING_MAX <= 0xffffff, "a chunk's size has six digits");

static const char *const hop_fields[] = {"Connection", "Proxy-Connection", "Upgrade", "Trailer"};
static const char *const framing_fields[] = {"Content-Length", "Transfer-Encoding"};

void reply_filter_free(struct reply_filter *filter)
{
    buf_free(&filter->head);
    buf_free(&filter->gathered);
}

void reply_filter_expect(struct reply_filter *filter, struct reply_terms terms)
{
    reply_filter_free(filter);
    *filter = (struct reply_filter){terms, REPLY_HEAD, .head = buf_with_max(REPLY_PENDING_MAX),
                                    .gathered = buf_with_max(REPLY_PENDING_MAX)};
}

/* The head without its end, and without the fields that we write ourselves. */
static void copy_head(const struct http_response *response, bool reframed,
                      const struct scrub *scrub, struct buf *out)
{
    struct http_field field;
    scrub_whole(scrub, response->lines.first, out);
    buf_add_text(out, HTTP_LINE_END);
    for (struct bytes rest = response->lines.fields, line; http_next_line(&rest, &line);) {
        if (!http_split_field(line, &field) ||
            http_is_field_among(field.name, hop_fields, COUNT_OF(hop_fields)) ||
            (reframed && http_is_field_among(field.name, framing_fields, COUNT_OF(framing_fields))))
            continue;
        scrub_whole(scrub, line, out);
        buf_add_text(out, HTTP_LINE_END);
    }
}

static void send_head(struct reply_filter *filter, const struct http_framing *framing,
                      struct buf *out)
{
    buf_add(out, filter->head.data, filter->head.len);
    if (framing)
        http_write_framing(out, *framing);
    if (filter->terms.is_last)
        http_write_field(out, "Connection", "close");
    http_write_head_end(out);
    out->overflowed |= filter->head.overflowed || filter->gathered.overflowed;
    filter->begun = true;
}

static int switch_protocols(struct reply_filter *filter, const struct http_response *response,
                            const struct scrub *scrub, struct buf *out)
{
    if (!filter->terms.websocket ||
        !http_is_word(http_find_field(&response->lines, "Upgrade"), "websocket"))
        return -EBADMSG;
    copy_head(response, true, scrub, out);
    http_write_field(out, "Connection", "Upgrade");
    http_write_field(out, "Upgrade", "websocket");
    http_write_head_end(out);
    filter->phase = scrub->count ? REPLY_FRAMES : REPLY_OPAQUE;
    filter->begun = true;
    return 0;
}

static bool is_encoded(const struct http_response *response)
{
    struct http_field field;
    for (struct bytes rest = response->lines.fields, line; http_next_line(&rest, &line);)
        if (http_split_field(line, &field) && http_is_word(field.name, "Content-Encoding") &&
            field.value.len && !http_is_word(field.value, "identity"))
            return true;
    return false;
}

static bool ends_connection(const struct reply_filter *filter, const struct http_response *response)
{
    /* A server that turns a request down may leave its body unread, and take it for the next. */
    return (filter->terms.had_body && response->status >= 300) ||
           response->lines.first.data[strlen("HTTP/1.")] == '0' ||
           http_lists_word(&response->lines, "Connection", "close");
}

static int begin_body(struct reply_filter *filter, const struct http_response *response,
                      const struct scrub *scrub, struct buf *out)
{
    struct http_framing framing = {HTTP_SIZED};
    if (!filter->terms.to_head && http_response_framing(response, &framing) < 0)
        return -EBADMSG;
    filter->body = http_body_of(framing);
    bool empty = http_body_is_done(&filter->body);
    if (!empty && scrub->count && is_encoded(response))
        return -EBADMSG;
    filter->terms.is_last |= framing.kind == HTTP_UNTIL_CLOSE || ends_connection(filter, response);
    copy_head(response, !empty, scrub, &filter->head);
    bool may_change = !empty && scrub->count && framing.kind == HTTP_SIZED;
    if (may_change && framing.length <= REPLY_GATHER_MAX) {
        filter->phase = REPLY_GATHERED;
        return 0;
    }
    if (may_change || framing.kind == HTTP_CHUNKED) {
        filter->chunked = !filter->terms.http_1_0;
        framing.kind = filter->chunked ? HTTP_CHUNKED : HTTP_UNTIL_CLOSE;
        /* Chunks can't go under the server's own HTTP/1.0. */
        filter->head.data[strlen("HTTP/1.")] = '1';
    }
    send_head(filter, empty ? NULL : &framing, out);
    filter->phase = empty ? REPLY_DONE : REPLY_BODY;
    return 0;
}

static ssize_t pass_head(struct reply_filter *filter, const struct scrub *scrub, struct bytes input,
                         struct buf *out)
{
    struct http_response response;
    ssize_t len = http_parse_response(input, &response);
    if (len <= 0)
        return len;
    int rc = 0;
    if (response.status == SWITCHING_PROTOCOLS) {
        rc = switch_protocols(filter, &response, scrub, out);
    } else if (response.status >= 200) {
        rc = begin_body(filter, &response, scrub, out);
    } else if (!filter->terms.http_1_0) {
        copy_head(&response, true, scrub, out);
        http_write_head_end(out);
    }
    return rc < 0 ? rc : len;
}

static void pass_chunk(struct scrub *scrub, struct bytes piece, bool last, struct buf *out)
{
    size_t mark = out->len, start = mark + strlen(CHUNK_START);
    buf_add_text(out, CHUNK_START);
    scrub_pass(scrub, piece, last, out);
    if (out->overflowed || out->len == start) {
        buf_truncate(out, mark);
    } else {
        char size[24];
        int digits = snprintf(size, sizeof size, "%zx", out->len - start);
        memcpy(out->data + start - strlen(HTTP_LINE_END) - digits, size, (size_t)digits);
        buf_add_text(out, HTTP_LINE_END);
    }
    if (last && !out->overflowed)
        buf_add_text(out, HTTP_LAST_CHUNK);
}

static ssize_t pass_body(struct reply_filter *filter, struct scrub *scrub, struct bytes input,
                         struct buf *out)
{
    struct bytes piece;
    ssize_t len = http_body_next(&filter->body, input, &piece, NULL);
    if (len <= 0)
        return len;
    bool last = http_body_is_done(&filter->body);
    if (filter->chunked)
        pass_chunk(scrub, piece, last, out);
    else
        scrub_pass(scrub, piece, last, filter->phase == REPLY_GATHERED ? &filter->gathered : out);
    if (last && filter->phase == REPLY_GATHERED) {
        send_head(filter, &(struct http_framing){HTTP_SIZED, filter->gathered.len}, out);
        buf_add(out, filter->gathered.data, filter->gathered.len);
    }
    if (last)
        filter->phase = REPLY_DONE;
    return len;
}

ssize_t reply_filter_pass(struct reply_filter *filter, struct scrub *scrub, struct bytes input,
                          struct buf *out)
{
    switch (filter->phase) {
    case REPLY_HEAD:
        return pass_head(filter, scrub, input, out);
    case REPLY_GATHERED:
    case REPLY_BODY:
        return pass_body(filter, scrub, input, out);
    case REPLY_FRAMES:
        return websocket_pass(&filter->websocket, scrub, input, out);
    case REPLY_OPAQUE:
        buf_add(out, input.data, input.len);
        return (ssize_t)input.len;
    default:
        return 0;
    }
}

bool reply_filter_end(struct reply_filter *filter, struct scrub *scrub, struct buf *out)
{
    bool is_open = filter->phase == REPLY_BODY && http_body_may_end(&filter->body);
    if (is_open)
        scrub_pass(scrub, bytes_of(""), true, out);
    return is_open || filter->phase == REPLY_DONE || reply_filter_has_switched(filter);
}
