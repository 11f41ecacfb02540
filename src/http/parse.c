#include "http/parse.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#define CHUNK_LINE_MAX 1024

static bool is_control(unsigned char c)
{
    return (c < ' ' && c != '\t') || c == 0x7f;
}

static bool is_token(const char *text)
{
    if (!*text)
        return false;
    for (; *text; text++)
        if (!isalnum((unsigned char)*text) && !strchr("!#$%&'*+-.^_`|~", *text))
            return false;
    return true;
}

static int hex_value(char c)
{
    if (!isxdigit((unsigned char)c))
        return -1;
    return c <= '9' ? c - '0' : tolower(c) - 'a' + 10;
}

/* The length of the first line with its CRLF, 0 if it is not whole, or -1 if it is malformed. */
static ssize_t line_length(struct bytes input)
{
    size_t at = 0;
    while (at < input.len && !is_control((unsigned char)input.data[at]))
        at++;
    if (at == input.len || (input.data[at] == '\r' && at + 1 == input.len))
        return 0;
    return input.data[at] == '\r' && input.data[at + 1] == '\n' ? (ssize_t)at + 2 : -1;
}

ssize_t http_head_length(struct bytes input, struct err *err)
{
    size_t end = input.len < HTTP_HEAD_MAX ? input.len : HTTP_HEAD_MAX;
    for (size_t at = 0;;) {
        ssize_t len = line_length((struct bytes){input.data + at, end - at});
        if (len < 0)
            return err_set(err, -400,
                           "this is not plain HTTP/1.1: a line has a control character, "
                           "or does not end with CRLF");
        if (len == 0 && end == HTTP_HEAD_MAX)
            return err_set(err, -431, "the request line and headers are larger than 16KiB");
        if (len == 0)
            return 0;
        /* One empty line may come first (RFC 9112, 2.2). */
        if (len == 2 && at > 0)
            return (ssize_t)at + 2;
        at += (size_t)len;
    }
}

static char *cut_line(char **text)
{
    char *line = *text;
    char *end = strchrnul(line, '\r');
    *text = *end ? end + 2 : end;
    *end = '\0';
    return line;
}

static int parse_target(char *target, struct http_head *head, struct err *err)
{
    for (const char *c = target; *c; c++)
        if (*c == '\t' || (unsigned char)*c > 0x7e)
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

static int parse_request_line(char *line, struct http_head *head, struct err *err)
{
    head->method = strsep(&line, " ");
    char *target = strsep(&line, " ");
    if (!line || !is_token(head->method) || strncmp(line, "HTTP/", 5) != 0)
        return err_set(err, -400, "the request line must be METHOD PATH HTTP/1.1");
    head->http_1_0 = strcmp(line, "HTTP/1.0") == 0;
    if (!head->http_1_0 && strcmp(line, "HTTP/1.1") != 0)
        return err_set(err, -505, "only HTTP/1.1 and HTTP/1.0 are served");
    return parse_target(target, head, err);
}

/* Two of any of these could mean one thing to a proxy and another to us. */
static bool must_be_single(const char *name)
{
    static const char *const names[] = {
        "Content-Length", "Transfer-Encoding", "Host", "Authorization", "Origin", "Content-Type"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcasecmp(name, names[i]) == 0)
            return true;
    return false;
}

static int parse_header(char *line, struct http_head *head, struct err *err)
{
    const char *name = strsep(&line, ":");
    if (!line || !is_token(name))
        return err_set(err, -400, "a header must be NAME: VALUE, on one line");
    if (head->header_count == HTTP_HEADERS_MAX)
        return err_set(err, -431, "a request may have %d headers", HTTP_HEADERS_MAX);
    if (must_be_single(name) && http_header(head, name))
        return err_set(err, -400, "the header %s is given twice", name);

    line += strspn(line, " \t");
    size_t len = strlen(line);
    while (len && (line[len - 1] == ' ' || line[len - 1] == '\t'))
        line[--len] = '\0';
    head->headers[head->header_count++] = (struct http_header){name, line};
    return 0;
}

static int parse_framing(struct http_head *head, struct err *err)
{
    const char *length = http_header(head, "Content-Length");
    const char *coding = http_header(head, "Transfer-Encoding");
    if (coding && (length || head->http_1_0))
        return err_set(err, -400, "Transfer-Encoding can't go with Content-Length or HTTP/1.0");
    if (coding && strcasecmp(coding, "chunked") != 0)
        return err_set(err, -400, "the only Transfer-Encoding served is chunked");
    head->chunked = coding != NULL;
    if (!length)
        return 0;
    size_t digits = strspn(length, "0123456789");
    if (!digits || digits > 18 || length[digits])
        return err_set(err, -400, "Content-Length must be a number of at most 18 digits");
    head->length = strtoull(length, NULL, 10);
    return 0;
}

static bool header_mentions(const struct http_head *head, const char *name, const char *word)
{
    const char *value = http_header(head, name);
    return value && strcasestr(value, word);
}

int http_parse_head(char *text, struct http_head *head, struct err *err)
{
    *head = (struct http_head){0};
    if (*text == '\r')
        cut_line(&text);
    int rc = parse_request_line(cut_line(&text), head, err);
    for (char *line; rc == 0 && *(line = cut_line(&text));)
        rc = parse_header(line, head, err);
    if (rc < 0)
        return rc;
    if (!head->http_1_0 && !http_header(head, "Host"))
        return err_set(err, -400, "the Host header is missing");
    head->keep_alive = !head->http_1_0 && !header_mentions(head, "Connection", "close");
    head->expects_continue = !head->http_1_0 && header_mentions(head, "Expect", "100-continue");
    return parse_framing(head, err);
}

const char *http_header(const struct http_head *head, const char *name)
{
    for (size_t i = 0; i < head->header_count; i++)
        if (strcasecmp(head->headers[i].name, name) == 0)
            return head->headers[i].value;
    return NULL;
}

struct http_body http_body_of(const struct http_head *head)
{
    if (head->chunked)
        return (struct http_body){.state = BODY_CHUNK_SIZE};
    return (struct http_body){.state = head->length ? BODY_PLAIN : BODY_DONE, .left = head->length};
}

static bool read_chunk_size(struct http_body *body, struct bytes line)
{
    size_t at = 0;
    for (; at < line.len && at < 15 && hex_value(line.data[at]) >= 0; at++)
        body->left = 16 * body->left + (uint64_t)hex_value(line.data[at]);
    body->state = body->left ? BODY_CHUNK : BODY_TRAILER;
    return at > 0 && (at == line.len || line.data[at] == ';');
}

static bool read_framing_line(struct http_body *body, struct bytes line)
{
    if (body->state == BODY_CHUNK_SIZE)
        return read_chunk_size(body, line);
    if (body->state == BODY_CHUNK_END) {
        body->state = BODY_CHUNK_SIZE;
        return line.len == 0;
    }
    if (line.len == 0)
        body->state = BODY_DONE;
    body->trailer_len += line.len;
    return body->trailer_len <= HTTP_HEAD_MAX;
}

ssize_t http_body_next(struct http_body *body, struct bytes input, struct bytes *piece,
                       struct err *err)
{
    *piece = (struct bytes){input.data, 0};
    if (body->state == BODY_DONE)
        return 0;
    if (body->state == BODY_PLAIN || body->state == BODY_CHUNK) {
        piece->len = input.len < body->left ? input.len : body->left;
        body->left -= piece->len;
        if (!body->left)
            body->state = body->state == BODY_PLAIN ? BODY_DONE : BODY_CHUNK_END;
        return (ssize_t)piece->len;
    }
    if (input.len > CHUNK_LINE_MAX)
        input.len = CHUNK_LINE_MAX;
    ssize_t len = line_length(input);
    if (len == 0 && input.len < CHUNK_LINE_MAX)
        return 0;
    if (len <= 0 || !read_framing_line(body, (struct bytes){input.data, (size_t)len - 2}))
        return err_set(err, -400, "the chunked body is malformed");
    return len;
}

char *http_unescape(struct bytes text, bool plus_is_space)
{
    AUTO_FREE char *plain = mem_alloc(text.len + 1);
    for (size_t at = 0, len = 0; at < text.len; at++) {
        char c = text.data[at];
        if (c == '%') {
            int high = at + 2 < text.len ? hex_value(text.data[at + 1]) : -1;
            int low = high >= 0 ? hex_value(text.data[at + 2]) : -1;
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

const char *http_reason(int status)
{
    static const struct {
        int status;
        const char *text;
    } reasons[] = {
        {200, "OK"},
        {201, "Created"},
        {202, "Accepted"},
        {204, "No Content"},
        {400, "Bad Request"},
        {401, "Unauthorized"},
        {403, "Forbidden"},
        {404, "Not Found"},
        {405, "Method Not Allowed"},
        {408, "Request Timeout"},
        {409, "Conflict"},
        {413, "Content Too Large"},
        {429, "Too Many Requests"},
        {431, "Request Header Fields Too Large"},
        {502, "Bad Gateway"},
        {503, "Service Unavailable"},
        {505, "HTTP Version Not Supported"},
    };
    for (size_t i = 0; i < COUNT_OF(reasons); i++)
        if (reasons[i].status == status)
            return reasons[i].text;
    return "Error";
}
