/* The heads of a request to a sandbox's port and of its reply. Each is written afresh, so that a
 * hostile server can't put a second reply on a connection that a proxy shares. No I/O. */
#pragma once

#include "http/head.h"

#define E2B_TRAFFIC_HEADER "E2B-Traffic-Access-Token"

struct port_changes {
    const char *host; /* takes the place of the request's own, unless it is NULL */
    /* Asked of each field, to leave it out; may be NULL. */
    bool (*is_secret)(void *context, const struct http_header *field);
    void *context;
};

/* Without the traffic token. */
void port_write_request(const struct http_head *head, struct port_changes changes,
                        struct buf *into);
bool port_asks_upgrade(const struct http_head *head);

struct port_reply {
    int status;
    struct http_framing framing;
    struct buf fields; /* whole lines, but for those of the framing and the connection */
};

/* Returns the head's length, 0 if it is not whole yet, or -502. The caller frees `fields`. Only a
 * port that was asked for by a host name of its own may set cookies, and only for that name. */
ssize_t port_read_reply(struct bytes input, bool has_own_host, struct port_reply *out);
