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

void port_write_request(const struct http_head *head, struct port_changes changes, struct buf *into)
{
    const char *host = changes.host;
    static const char *const ours[] = {E2B_TRAFFIC_HEADER, "E2b-Sandbox-Id", "E2b-Sandbox-Port",
                                       NULL};
    http_write_request_line(into, bytes_of(head->method), head->http_1_0, "%s%s%s", head->path,
                            *head->query ? "?" : "", head->query);
    for (const struct http_header *h = head->headers; h < head->headers + head->header_count; h++) {
        struct bytes name = bytes_of(h->name);
        if (!is_among(name, of_the_hop) && !is_among(name, ours) &&
            !(changes.is_secret && changes.is_secret(changes.context, h)))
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
    static const char *const of_the_site[] = {"Date", "Alt-Svc", "Clear-Site-Data",
                                              "Strict-Transport-Security", NULL};
    if (status == 101 && http_is_word(name, "Upgrade"))
        return true;
    bool is_order = name.len > 8 && strncasecmp(name.data, "X-Accel-", 8) == 0 &&
                    !http_is_word(name, "X-Accel-Buffering");
    return !is_order && !is_among(name, of_the_hop) && !is_among(name, of_the_site);
}

static bool is_clean(struct bytes value)
{
    for (size_t i = 0; i < value.len; i++)
        if (http_is_control(value.data[i]))
            return false;
    return true;
}

/* Without a Domain, which would send it to the API and to other sandboxes too. */
static void add_cookie(struct buf *fields, struct bytes value)
{
    AUTO_FREE char *text = mem_copy(value.data, value.len);
    char *rest = text;
    buf_printf(fields, "Set-Cookie: %s", strsep(&rest, ";"));
    for (const char *part; (part = strsep(&rest, ";"));)
        if (strncasecmp(part + strspn(part, " \t"), "Domain", strlen("Domain")) != 0)
            buf_printf(fields, ";%s", part);
    buf_add_text(fields, "\r\n");
}

ssize_t port_read_reply(struct bytes input, bool has_own_host, struct port_reply *out)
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
        bool is_cookie = http_is_word(field.name, "Set-Cookie");
        if (is_cookie && has_own_host)
            add_cookie(&out->fields, field.value);
        if (!is_cookie && is_passed_on(field.name, out->status))
            buf_printf(&out->fields, "%.*s: %.*s\r\n", (int)field.name.len, field.name.data,
                       (int)field.value.len, field.value.data);
    }
    /* Or a shared cache could give it out with no token, or as a reply of the API's. */
    http_write_field(&out->fields, "Vary", E2B_TRAFFIC_HEADER ", E2b-Sandbox-Id, E2b-Sandbox-Port");
    return out->fields.overflowed ? -502 : len;
}
