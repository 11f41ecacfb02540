/* Finds the content of a message's body, and its end. No I/O. */
#pragma once

#include "http/parse.h"

/* How far a body has come. A zeroed one is at its end. */
struct http_body {
    enum {
        HTTP_BODY_DONE,
        HTTP_BODY_SIZED,
        HTTP_BODY_OPEN, /* until the connection closes */
        HTTP_BODY_CHUNK_SIZE,
        HTTP_BODY_CHUNK,
        HTTP_BODY_CHUNK_END,
        HTTP_BODY_TRAILER,
    } state;
    uint64_t left;
    size_t trailer_len;
    bool passed_on;
};

struct http_body http_body_of(struct http_framing framing);
/* For a body that goes on to another server as it is. Chunk extensions, trailers and huge chunks
 * are refused: clients send none, and servers disagree on them. */
struct http_body http_body_to_pass_on(struct http_framing framing);

/* Takes one step through `input`, and returns the bytes used, 0 if it needs more, or -400. `piece`
 * gets the content among them, which may be empty. */
ssize_t http_body_next(struct http_body *body, struct bytes input, struct bytes *piece,
                       struct err *err);
bool http_body_is_done(const struct http_body *body);
/* Would the body be whole if the connection closed now? */
bool http_body_may_end(const struct http_body *body);
/* Passes over the rest of a sized body if `available` bytes hold it. Returns the bytes used. */
size_t http_body_skip(struct http_body *body, size_t available);
