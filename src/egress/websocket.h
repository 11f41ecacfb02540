/* Scrubs the frames that a WebSocket's server sends (RFC 6455 5.2). No I/O. A value is found across
 * the frames of a message, but not across messages. */
#pragma once

#include "egress/scrub.h"

/* A frame up to this size stays one frame. A larger one goes on in fragments, as it comes. */
#define WEBSOCKET_WHOLE_MAX (64 * KIB)

/* A zeroed one is before a message. */
struct websocket {
    uint64_t left; /* of the frame in hand */
    bool is_last;  /* of its message */
    bool in_message;
    uint8_t opcode; /* of the next frame that we write */
};

/* Takes one step through `input`. Returns the bytes used, 0 if it needs more, or -EBADMSG. */
ssize_t websocket_pass(struct websocket *websocket, struct scrub *scrub, struct bytes input,
                       struct buf *out);
