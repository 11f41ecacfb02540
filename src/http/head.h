/* A request's head as the server's handlers see it: in C strings, and under the server's own
 * rules. No I/O. Errors are negative HTTP statuses. */
#pragma once

#include "http/parse.h"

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
    bool asks_upgrade; /* to HTTP_UPGRADE_PROTOCOL */
    char *text;        /* which the strings lie in */
};

/* Fills an empty `head` from the start of `input`. Returns the bytes used, 0 if it needs more, or
 * an error. Free the head after an error too. */
ssize_t http_head_read(struct bytes input, struct http_head *head, struct err *err);
/* Leaves it empty. */
void http_head_free(struct http_head *head);
struct http_framing http_head_framing(const struct http_head *head);
/* NULL if there is none. */
const char *http_header(const struct http_head *head, const char *name);

/* Undoes percent-encoding. NULL for a bad escape or a NUL; otherwise the caller frees it. */
char *http_unescape(struct bytes text, bool plus_is_space);
/* The still encoded value of `name` in a query; its data is NULL if there is none. */
struct bytes http_query_value(const char *query, const char *name);
