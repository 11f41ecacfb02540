/* The input as a request to a sandbox's port, and as its server's reply. What we write of either
 * must be exactly one head, with no framing but ours. */
#include "e2b/port_heads.h"
#include "http/reply.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void require(bool holds)
{
    if (!holds)
        abort();
}

static void as_request(struct bytes input)
{
    struct http_head head = {0};
    AUTO_BUF text = buf_with_max(HTTP_LONGEST_HEAD);
    struct http_request again;
    if (http_head_read(input, &head, NULL) > 0) {
        port_write_request(&head, (struct port_changes){0}, &text);
        require(http_parse_request(buf_bytes(&text), &(struct http_rules){HTTP_LONGEST_HEAD},
                                   &again, NULL) == (ssize_t)text.len);
        require(again.framing.length == head.length &&
                (again.framing.kind == HTTP_CHUNKED) == head.chunked);
        require(!http_find_field(&again.lines, E2B_TRAFFIC_HEADER).data);
    }
    http_head_free(&head);
}

static void as_reply(struct bytes input)
{
    struct port_reply reply;
    AUTO_BUF text = buf_with_max(HTTP_HEAD_MAX);
    struct http_response again;
    if (port_read_reply(input, true, &reply) > 0) {
        http_write_reply_head(&text, &(struct http_reply){200, NULL, buf_text(&reply.fields)},
                              (struct http_framing){HTTP_SIZED, 7}, true);
        require(!text.overflowed);
        require(http_parse_response(buf_bytes(&text), &again) == (ssize_t)text.len);
        require(http_response_framing(&again, &reply.framing) == 0 && reply.framing.length == 7);
    }
    buf_free(&reply.fields);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    as_request((struct bytes){(const char *)data, size});
    as_reply((struct bytes){(const char *)data, size});
    return 0;
}
