/* Passes a server's reply to one request on to the run, with no secret's value in it. No I/O. */
#pragma once

#include "egress/websocket.h"
#include "http/body.h"

/* Scrubbing can change a body's length. One up to this size is gathered, so that it keeps a true
 * Content-Length; a larger one goes on in chunks. */
#define REPLY_GATHER_MAX (256 * KIB)
/* The most that waits for either side. A placeholder can be longer than its value. */
#define REPLY_PENDING_MAX (8 * MIB)

/* What the request means for its reply. It may change until the reply's head has come. */
struct reply_terms {
    bool to_head;
    bool http_1_0;
    bool websocket;
    bool had_body;
    bool is_last; /* on this connection */
};

enum reply_phase {
    REPLY_DONE,
    REPLY_HEAD,
    REPLY_GATHERED,
    REPLY_BODY,
    REPLY_FRAMES,
    REPLY_OPAQUE,
};

/* A zeroed one expects nothing. */
struct reply_filter {
    struct reply_terms terms;
    enum reply_phase phase;
    bool begun; /* the client has its final head, and would read no error of ours */
    bool chunked;
    struct http_body body;
    struct buf head, gathered;
    struct websocket websocket;
};

void reply_filter_expect(struct reply_filter *filter, struct reply_terms terms);
void reply_filter_free(struct reply_filter *filter);
/* Takes one step through `input`. Returns the bytes used, 0 if it needs more or expects nothing, or
 * a negative number for a reply that can't be checked. */
ssize_t reply_filter_pass(struct reply_filter *filter, struct scrub *scrub, struct bytes input,
                          struct buf *out);
/* The server has closed. Returns whether the reply was whole. */
bool reply_filter_end(struct reply_filter *filter, struct scrub *scrub, struct buf *out);

static inline bool reply_filter_has_switched(const struct reply_filter *filter)
{
    return filter->phase == REPLY_FRAMES || filter->phase == REPLY_OPAQUE;
}
