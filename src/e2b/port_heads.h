/* The heads of a request to a sandbox's port and of its reply. Each is written afresh, so that a
 * hostile server can't put a second reply on a connection that a proxy shares. No I/O. */
#pragma once

#include "http/head.h"

#define E2B_TRAFFIC_HEADER "E2B-Traffic-Access-Token"

/* Without our tokens. `host` takes the place of its own, unless it is NULL. */
void port_write_request(const struct http_head *head, const char *host, struct buf *into);
bool port_asks_upgrade(const struct http_head *head);

struct port_reply {
    int status;
    struct http_framing framing;
    struct buf fields; /* whole lines, but for those of the framing and the connection */
};

/* Returns the head's length, 0 if it is not whole yet, or -502. The caller frees `fields`. */
ssize_t port_read_reply(struct bytes input, struct port_reply *out);
