/* The heads of HTTP/1 messages (RFC 9112), for the server, the proxy and the command line. Whatever
 * two parsers could read differently is refused. No I/O; results borrow from the input, and errors
 * are negative HTTP statuses. */
#pragma once

#include "base/buf.h"
#include "base/err.h"

#include <sys/types.h>

/* The most that any caller takes for a head. */
#define HTTP_LONGEST_HEAD (64 * KIB)

/* What our own upgraded connections speak: a chunked body in each direction. */
#define HTTP_UPGRADE_PROTOCOL "fumehood"

struct http_rules {
    size_t head_max;
    bool bare_lf; /* may end a line; only for who writes the lines afresh, or passes none on */
};

struct http_lines {
    struct bytes first;  /* without its line end */
    struct bytes fields; /* the lines that follow, up to the empty one */
};

struct http_field {
    struct bytes name, value;
};

/* Where a body ends. */
struct http_framing {
    enum { HTTP_SIZED, HTTP_CHUNKED, HTTP_UNTIL_CLOSE } kind;
    uint64_t length; /* if it is sized */
};

struct http_request {
    struct http_lines lines;
    struct bytes method, target;
    struct bytes host; /* NULL data if there is no Host field */
    struct http_framing framing;
    bool http_1_0;
};

struct http_response {
    struct http_lines lines;
    int status;
};

/* Each returns the head's length, 0 if it is not whole yet, or an error. */
ssize_t http_parse_request(struct bytes input, const struct http_rules *rules,
                           struct http_request *out, struct err *err);
/* Its fields are not judged, so that a proxy can pass on whatever an old server writes. */
ssize_t http_parse_response(struct bytes input, struct http_response *out);
/* Of a final response to any request but HEAD and CONNECT. */
int http_response_framing(const struct http_response *response, struct http_framing *out);

/* Moves the first whole line of `text` to `line`, without its end. */
bool http_next_line(struct bytes *text, struct bytes *line);
/* False unless the line is NAME: VALUE. */
bool http_split_field(struct bytes line, struct http_field *out);
/* The value of the last field of that name. Its data is NULL if there is none. */
struct bytes http_find_field(const struct http_lines *lines, const char *name);
/* Does a field of that name have `word` in its list? */
bool http_lists_word(const struct http_lines *lines, const char *name, const char *word);
/* As a server may read it: in any letter case, and with "_" or "." for "-". */
bool http_is_field_among(struct bytes name, const char *const *names, size_t count);

/* In any letter case. */
bool http_is_word(struct bytes text, const char *word);
bool http_is_token_char(char c);
/* What no line may hold. */
bool http_is_control(char c);
/* -1 unless it is a hexadecimal digit. */
int http_hex_value(char c);
/* Of 1 to 18 decimal digits. */
bool http_parse_number(struct bytes digits, uint64_t *out);
