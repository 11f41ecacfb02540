/* What the server's own replies look like. No I/O. */
#pragma once

#include "http/write.h"

struct http_reply {
    int status;
    const char *type;    /* NULL with no body */
    const char *headers; /* whole lines, or NULL */
};

/* With the status 101, it is the head of an upgrade to HTTP_UPGRADE_PROTOCOL. */
void http_write_reply_head(struct buf *into, const struct http_reply *reply,
                           struct http_framing framing, bool closing);
/* A problem document (RFC 9457). */
void http_write_problem(struct buf *into, int status, const char *detail);
