#include "e2b/port_heads.h"

#include "http/write.h"

#include <string.h>

/* With room for the lines that we add. */
#define FIELDS_MAX (HTTP_HEAD_MAX - 512)

static bool is_among(struct bytes name, const char *const *names)
{
    while (*names && !http_is_word(name, *names))
        names++;
    return *names;
}

static const char *const of_the_hop[] = {"Connection",     "Keep-Alive", "Transfer-Encoding",
                                         "Content-Length", "TE",         "Trailer",
                                         "Upgrade",        "Expect",     NULL};

bool port_asks_upgrade(const struct http_head *head)
{
    return http_header(head, "Upgrade") && !head->http_1_0 && !head->chunked && !head->length;
}

void port_write_request(const struct http_head *head, const char *host, struct buf *into)
{
    static const char *const ours[] = {E2B_TRAFFIC_HEADER, "E2b-Sandbox-Id", "E2b-Sandbox-Port",
                                       NULL};
    http_write_request_line(into, bytes_of(head->method), head->http_1_0, "%s%s%s", head->path,
                            *head->query ? "?" : "", head->query);
    for (const struct http_header *h = head->headers; h < head->headers + head->header_count; h++) {
        struct bytes name = bytes_of(h->name);
        if (!is_among(name, of_the_hop) && !is_among(name, ours))
            http_write_field(into, h->name, host && http_is_word(name, "Host") ? host : h->value);
    }
    http_write_field(into, "Connection", port_asks_upgrade(head) ? "Upgrade" : "close");
    if (port_asks_upgrade(head))
        http_write_field(into, "Upgrade", http_header(head, "Upgrade"));
    if (head->chunked || http_header(head, "Content-Length"))
        http_write_framing(into, http_head_framing(head));
    http_write_head_end(into);
}

/* X-Accel-Redirect and its kin give orders to a proxy in front of us. */
static bool is_passed_on(struct bytes name, int status)
{
    if (status == 101 && http_is_word(name, "Upgrade"))
        return true;
    bool is_order = name.len > 8 && strncasecmp(name.data, "X-Accel-", 8) == 0 &&
                    !http_is_word(name, "X-Accel-Buffering");
    return !is_order && !is_among(name, of_the_hop) && !http_is_word(name, "Date");
}

static bool is_clean(struct bytes value)
{
    for (size_t i = 0; i < value.len; i++)
        if (http_is_control(value.data[i]))
            return false;
    return true;
}

ssize_t port_read_reply(struct bytes input, struct port_reply *out)
{
    struct http_response response;
    *out = (struct port_reply){.fields = buf_with_max(FIELDS_MAX)};
    ssize_t len = input.len ? http_parse_response(input, &response) : 0;
    if (len <= 0)
        return len < 0 ? -502 : 0;
    out->status = response.status;
    if (out->status < 100 || out->status > 599 ||
        http_response_framing(&response, &out->framing) < 0)
        return -502;
    struct http_field field;
    for (struct bytes rest = response.lines.fields, line;
         http_next_line(&rest, &line) && line.len;) {
        if (!http_split_field(line, &field) || !is_clean(field.value))
            return -502;
        if (is_passed_on(field.name, out->status))
            buf_printf(&out->fields, "%.*s: %.*s\r\n", (int)field.name.len, field.name.data,
                       (int)field.value.len, field.value.data);
    }
    return out->fields.overflowed ? -502 : len;
}
