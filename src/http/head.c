#include "http/head.h"

#include <string.h>

/* A part of the input as a string in the head's copy of it. */
static char *string_of(struct http_head *head, const struct http_request *request,
                       struct bytes part)
{
    char *text = head->text + (part.data - request->lines.first.data);
    text[part.len] = '\0';
    return text;
}

static int read_target(char *target, struct http_head *head, struct err *err)
{
    for (const char *c = target; *c; c++)
        if ((unsigned char)*c > 0x7e)
            return err_set(err, -400, "the request's path must be percent-encoded");
    char *query = strchr(target, '?');
    if (query)
        *query++ = '\0';
    head->query = query ? query : "";
    head->path = target;
    if (strncasecmp(target, "http://", 7) == 0)
        head->path = strchr(target + 7, '/');
    if (!head->path || head->path[0] != '/')
        return err_set(err, -400, "the request's path must start with /");
    return 0;
}

/* Two of any of these could mean one thing to a proxy and another to us. */
static bool must_be_single(struct bytes name)
{
    return http_is_word(name, "Authorization") || http_is_word(name, "Origin") ||
           http_is_word(name, "Content-Type");
}

static int read_headers(const struct http_request *request, struct http_head *head, struct err *err)
{
    struct http_field field;
    struct bytes rest = request->lines.fields, line;
    while (http_next_line(&rest, &line) && http_split_field(line, &field)) {
        const char *name = string_of(head, request, field.name);
        if (head->header_count == HTTP_HEADERS_MAX)
            return err_set(err, -431, "a request may have %d headers", HTTP_HEADERS_MAX);
        if (must_be_single(field.name) && http_header(head, name))
            return err_set(err, -400, "the header %s is given twice", name);
        head->headers[head->header_count++] =
            (struct http_header){name, string_of(head, request, field.value)};
    }
    if (!request->http_1_0 && !request->host.data)
        return err_set(err, -400, "the Host header is missing");
    return 0;
}

static bool header_mentions(const struct http_head *head, const char *name, const char *word)
{
    const char *value = http_header(head, name);
    return value && strcasestr(value, word);
}

static int fill(const struct http_request *request, struct http_head *head, struct err *err)
{
    head->http_1_0 = request->http_1_0;
    head->chunked = request->framing.kind == HTTP_CHUNKED;
    head->length = request->framing.length;
    int rc = read_target(string_of(head, request, request->target), head, err);
    if (rc == 0)
        rc = read_headers(request, head, err);
    head->keep_alive = !head->http_1_0 && !header_mentions(head, "Connection", "close");
    head->expects_continue = !head->http_1_0 && header_mentions(head, "Expect", "100-continue");
    head->asks_upgrade = !head->http_1_0 && header_mentions(head, "Upgrade", HTTP_UPGRADE_PROTOCOL);
    return rc;
}

ssize_t http_head_read(struct bytes input, struct http_head *head, struct err *err)
{
    static const struct http_rules rules = {.head_max = HTTP_HEAD_MAX};
    /* One empty line may come first (RFC 9112, 2.2). */
    size_t skipped = input.len >= 2 && memcmp(input.data, "\r\n", 2) == 0 ? 2 : 0;
    input = (struct bytes){input.data + skipped, input.len - skipped};
    struct http_request request;
    ssize_t len = http_parse_request(input, &rules, &request, err);
    if (request.method.data) {
        /* After an error too, since a refusal of HEAD has no body. */
        head->text = mem_copy(input.data, len > 0 ? (size_t)len : request.method.len);
        head->method = string_of(head, &request, request.method);
    }
    if (len <= 0)
        return len;
    int rc = fill(&request, head, err);
    return rc < 0 ? rc : len + (ssize_t)skipped;
}

void http_head_free(struct http_head *head)
{
    free(head->text);
    *head = (struct http_head){0};
}

struct http_framing http_head_framing(const struct http_head *head)
{
    return (struct http_framing){head->chunked ? HTTP_CHUNKED : HTTP_SIZED, head->length};
}

const char *http_header(const struct http_head *head, const char *name)
{
    for (size_t i = 0; i < head->header_count; i++)
        if (strcasecmp(head->headers[i].name, name) == 0)
            return head->headers[i].value;
    return NULL;
}

char *http_unescape(struct bytes text, bool plus_is_space)
{
    AUTO_FREE char *plain = mem_alloc(text.len + 1);
    for (size_t at = 0, len = 0; at < text.len; at++) {
        char c = text.data[at];
        if (c == '%') {
            int high = at + 2 < text.len ? http_hex_value(text.data[at + 1]) : -1;
            int low = high >= 0 ? http_hex_value(text.data[at + 2]) : -1;
            if (low < 0)
                return NULL;
            c = (char)(16 * high + low);
            at += 2;
        } else if (c == '+' && plus_is_space) {
            c = ' ';
        }
        if (!c)
            return NULL;
        plain[len++] = c;
    }
    return mem_take(&plain);
}

struct bytes http_query_value(const char *query, const char *name)
{
    size_t name_len = strlen(name);
    while (*query) {
        size_t len = strcspn(query, "&");
        if (len > name_len && query[name_len] == '=' && memcmp(query, name, name_len) == 0)
            return (struct bytes){query + name_len + 1, len - name_len - 1};
        query += len + (query[len] == '&');
    }
    return (struct bytes){0};
}
