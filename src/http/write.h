/* Writes the parts of HTTP/1 messages. No I/O; a part that does not fit shows in the buffer's
 * `overflowed`. */
#pragma once

#include "http/parse.h"

#define HTTP_LINE_END "\r\n"
#define HTTP_LAST_CHUNK "0\r\n\r\n"
#define HTTP_UPGRADE_FIELDS "Connection: Upgrade\r\nUpgrade: " HTTP_UPGRADE_PROTOCOL "\r\n"
#define HTTP_CONTINUE "HTTP/1.1 100 Continue\r\n\r\n"

/* The format gives the target. */
void http_write_request_line(struct buf *into, struct bytes method, bool http_1_0,
                             const char *format, ...) PRINTF_LIKE(4, 5);
/* With the Date field that every reply of ours has. A NULL `reason` is the usual one. A process
 * that may open no file must have called tzset(). */
void http_write_status(struct buf *into, int status, const char *reason);
void http_write_field(struct buf *into, const char *name, const char *value);
/* Content-Type, and that a browser must believe it. */
void http_write_type(struct buf *into, const char *type);
/* The field, if any, that says where the body ends. */
void http_write_framing(struct buf *into, struct http_framing framing);
/* A line as it was read, ended by CRLF. */
void http_write_line(struct buf *into, struct bytes line);
void http_write_head_end(struct buf *into);

/* What goes before a chunk of `len` bytes, which may not be 0. HTTP_LINE_END goes after it. */
#define HTTP_CHUNK_START_SIZE 24
struct bytes http_chunk_start(char out[HTTP_CHUNK_START_SIZE], size_t len);

const char *http_reason(int status);
