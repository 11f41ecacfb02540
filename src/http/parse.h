/* The syntax of HTTP/1.1 requests (RFC 9112), strictly: whatever two parsers could read differently
 * is refused. These functions do no I/O. Their errors are negative HTTP statuses. */
#pragma once

#include "base/buf.h"
#include "base/err.h"

#include <sys/types.h>

#define HTTP_HEAD_MAX (16 * KIB)
#define HTTP_HEADERS_MAX 64

struct http_header {
    const char *name;
    const char *value;
};

struct http_head {
    const char *method;
    const char *path;  /* still percent-encoded */
    const char *query; /* "" if there is none */
    struct http_header headers[HTTP_HEADERS_MAX];
    size_t header_count;
    uint64_t length; /* of the body, unless it is chunked */
    bool chunked;
    bool http_1_0;
    bool keep_alive;
    bool expects_continue;
};

/* The length of the head at the start of `input`, or 0 if it is not whole yet. */
ssize_t http_head_length(struct bytes input, struct err *err);
/* `text` is a copy of that head, followed by a NUL. It is cut up, and `head` borrows from it. */
int http_parse_head(char *text, struct http_head *head, struct err *err);
/* NULL if there is none. */
const char *http_header(const struct http_head *head, const char *name);

/* Where we are in a body. */
struct http_body {
    enum { BODY_DONE, BODY_PLAIN, BODY_CHUNK_SIZE, BODY_CHUNK, BODY_CHUNK_END, BODY_TRAILER } state;
    uint64_t left;
    size_t trailer_len;
};

struct http_body http_body_of(const struct http_head *head);
/* Takes one step through `input`, and returns the bytes used: 0 if it needs more. `piece` gets the
 * content among them, which may be empty. */
ssize_t http_body_next(struct http_body *body, struct bytes input, struct bytes *piece,
                       struct err *err);

/* Undoes percent-encoding. NULL for a bad escape or a NUL; otherwise the caller frees it. */
char *http_unescape(struct bytes text, bool plus_is_space);
/* The still encoded value of `name` in a query; its data is NULL if there is none. */
struct bytes http_query_value(const char *query, const char *name);
const char *http_reason(int status);
