#include "http/parse.h"

#include "base/text.h"

#include <ctype.h>
#include <string.h>

enum { NUMBER_DIGITS_MAX = 18, STATUS_DIGITS = 3 };

bool http_is_word(struct bytes text, const char *word)
{
    return text.len == strlen(word) && strncasecmp(text.data, word, text.len) == 0;
}

bool http_is_token_char(char c)
{
    return isalnum((unsigned char)c) || (c && strchr("!#$%&'*+-.^_`|~", c));
}

bool http_is_control(char c)
{
    return iscntrl((unsigned char)c) && c != '\t';
}

int http_hex_value(char c)
{
    if (!isxdigit((unsigned char)c))
        return -1;
    return c <= '9' ? c - '0' : tolower(c) - 'a' + 10;
}

bool http_parse_number(struct bytes digits, uint64_t *out)
{
    *out = 0;
    for (size_t i = 0; i < digits.len; i++) {
        if (i == NUMBER_DIGITS_MAX || !isdigit((unsigned char)digits.data[i]))
            return false;
        *out = 10 * *out + (uint64_t)(digits.data[i] - '0');
    }
    return digits.len > 0;
}

static bool is_token(struct bytes word)
{
    for (size_t i = 0; i < word.len; i++)
        if (!http_is_token_char(word.data[i]))
            return false;
    return word.len > 0;
}

static bool starts_with(struct bytes text, const char *prefix)
{
    return text.len >= strlen(prefix) && memcmp(text.data, prefix, strlen(prefix)) == 0;
}

/* Moves what stands before the first `mark` to `before`, and drops the mark. */
static bool split(struct bytes *text, char mark, struct bytes *before)
{
    const char *at = text->len ? memchr(text->data, mark, text->len) : NULL;
    if (!at)
        return false;
    *before = (struct bytes){text->data, (size_t)(at - text->data)};
    *text = (struct bytes){at + 1, text->len - before->len - 1};
    return true;
}

static struct bytes trimmed(struct bytes text)
{
    while (text.len && isblank((unsigned char)text.data[0]))
        text = (struct bytes){text.data + 1, text.len - 1};
    while (text.len && isblank((unsigned char)text.data[text.len - 1]))
        text.len--;
    return text;
}

bool http_next_line(struct bytes *text, struct bytes *line)
{
    if (!split(text, '\n', line))
        return false;
    if (line->len && line->data[line->len - 1] == '\r')
        line->len--;
    return true;
}

bool http_split_field(struct bytes line, struct http_field *out)
{
    if (!split(&line, ':', &out->name) || !is_token(out->name))
        return false;
    out->value = trimmed(line);
    return true;
}

struct bytes http_find_field(const struct http_lines *lines, const char *name)
{
    struct bytes found = {0};
    struct http_field field;
    for (struct bytes rest = lines->fields, line; http_next_line(&rest, &line);)
        if (http_split_field(line, &field) && http_is_word(field.name, name))
            found = field.value;
    return found;
}

static bool has_word(struct bytes list, const char *word)
{
    for (struct bytes item; split(&list, ',', &item);)
        if (http_is_word(trimmed(item), word))
            return true;
    return http_is_word(trimmed(list), word);
}

bool http_lists_word(const struct http_lines *lines, const char *name, const char *word)
{
    struct http_field field;
    for (struct bytes rest = lines->fields, line; http_next_line(&rest, &line);)
        if (http_split_field(line, &field) && http_is_word(field.name, name) &&
            has_word(field.value, word))
            return true;
    return false;
}

static int folded(char c)
{
    return c == '_' || c == '.' ? '-' : tolower((unsigned char)c);
}

bool http_is_field_among(struct bytes name, const char *const *names, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        size_t same = 0;
        while (same < name.len && names[i][same] &&
               folded(name.data[same]) == folded(names[i][same]))
            same++;
        if (same == name.len && !names[i][same])
            return true;
    }
    return false;
}

/* Judges each byte as it comes, so that another protocol is refused without waiting for more. */
static bool fits_in_head(struct bytes input, size_t at, const struct http_rules *rules)
{
    char c = input.data[at];
    if (at > 0 && input.data[at - 1] == '\r')
        return c == '\n';
    return c == '\n' ? rules->bare_lf : c == '\r' || !http_is_control(c);
}

static ssize_t split_head(struct bytes input, const struct http_rules *rules,
                          struct http_lines *out, struct err *err)
{
    size_t end = input.len < rules->head_max ? input.len : rules->head_max;
    for (size_t at = 0, start = 0; at < end; at++) {
        if (!fits_in_head(input, at, rules))
            return err_set(err, -400,
                           "this is not plain HTTP/1.1: a line has a control character, "
                           "or does not end with CRLF");
        if (input.data[at] != '\n')
            continue;
        if (start > 0 && (at == start || input.data[start] == '\r')) {
            out->fields = (struct bytes){input.data, start};
            http_next_line(&out->fields, &out->first);
            return (ssize_t)at + 1;
        }
        start = at + 1;
    }
    if (end < rules->head_max)
        return 0;
    char size[TEXT_AMOUNT_SIZE];
    return err_set(err, -431, "the request line and headers are larger than %s",
                   text_size(size, rules->head_max));
}

/* The fields that say whom a message is for and where it ends. */
struct key_fields {
    struct bytes host, length, coding;
};

static int find_key_fields(struct bytes fields, struct key_fields *out, struct err *err)
{
    *out = (struct key_fields){0};
    for (struct bytes line; http_next_line(&fields, &line);) {
        struct http_field field;
        if (!http_split_field(line, &field))
            return err_set(err, -400, "a header must be NAME: VALUE, on one line");
        struct bytes *slot = http_is_word(field.name, "Host")                ? &out->host
                             : http_is_word(field.name, "Content-Length")    ? &out->length
                             : http_is_word(field.name, "Transfer-Encoding") ? &out->coding
                                                                             : NULL;
        if (slot && slot->data)
            return err_set(err, -400, "the header %.*s is given twice", (int)field.name.len,
                           field.name.data);
        if (slot)
            *slot = field.value;
    }
    return 0;
}

static int parse_framing(const struct key_fields *key, bool http_1_0, struct http_framing *out,
                         struct err *err)
{
    /* To a server of HTTP/1.0, the chunks would be the next request. */
    if (key->coding.data && (key->length.data || http_1_0))
        return err_set(err, -400, "Transfer-Encoding can't go with Content-Length or HTTP/1.0");
    if (key->coding.data && !http_is_word(key->coding, "chunked"))
        return err_set(err, -400, "the only Transfer-Encoding served is chunked");
    *out = (struct http_framing){key->coding.data ? HTTP_CHUNKED : HTTP_SIZED};
    if (key->length.data && !http_parse_number(key->length, &out->length))
        return err_set(err, -400, "Content-Length must be a number of at most 18 digits");
    return 0;
}

static int parse_request_line(struct http_request *request, struct err *err)
{
    struct bytes version = request->lines.first;
    if (!split(&version, ' ', &request->method) || !is_token(request->method) ||
        !split(&version, ' ', &request->target) || !starts_with(version, "HTTP/"))
        return err_set(err, -400, "the request line must be METHOD PATH HTTP/1.1");
    request->http_1_0 = bytes_equal(version, "HTTP/1.0");
    if (!request->http_1_0 && !bytes_equal(version, "HTTP/1.1"))
        return err_set(err, -505, "only HTTP/1.1 and HTTP/1.0 are served");
    if (!request->target.len)
        return err_set(err, -400, "the request's path must start with /");
    if (bytes_contain(request->target, "\t"))
        return err_set(err, -400, "the request's path must be percent-encoded");
    return 0;
}

ssize_t http_parse_request(struct bytes input, const struct http_rules *rules,
                           struct http_request *out, struct err *err)
{
    *out = (struct http_request){0};
    ssize_t len = split_head(input, rules, &out->lines, err);
    if (len <= 0)
        return len;
    struct key_fields key = {0};
    int rc = parse_request_line(out, err);
    if (rc == 0)
        rc = find_key_fields(out->lines.fields, &key, err);
    if (rc == 0)
        rc = parse_framing(&key, out->http_1_0, &out->framing, err);
    out->host = key.host;
    return rc < 0 ? rc : len;
}

ssize_t http_parse_response(struct bytes input, struct http_response *out)
{
    static const struct http_rules rules = {.head_max = HTTP_LONGEST_HEAD, .bare_lf = true};
    *out = (struct http_response){0};
    const size_t known = strlen("HTTP/1.");
    if (memcmp(input.data, "HTTP/1.", input.len < known ? input.len : known) != 0)
        return -502;
    ssize_t len = split_head(input, &rules, &out->lines, NULL);
    if (len <= 0)
        return len;
    struct bytes line = out->lines.first;
    const size_t start = strlen("HTTP/1.1 ");
    uint64_t status;
    if (line.len < start + STATUS_DIGITS ||
        !http_parse_number((struct bytes){line.data + start, STATUS_DIGITS}, &status))
        return -502;
    out->status = (int)status;
    return len;
}

int http_response_framing(const struct http_response *response, struct http_framing *out)
{
    struct key_fields key;
    if (find_key_fields(response->lines.fields, &key, NULL) < 0 ||
        parse_framing(&key, false, out, NULL) < 0)
        return -502;
    if (response->status == 204 || response->status == 304)
        *out = (struct http_framing){HTTP_SIZED};
    else if (!key.coding.data && !key.length.data)
        out->kind = HTTP_UNTIL_CLOSE;
    return 0;
}
