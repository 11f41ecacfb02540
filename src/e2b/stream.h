/* A reply that is a series of JSON messages. They leave in order, and a large one is encoded on a
 * worker. */
#pragma once

#include "server/call.h"

struct e2b_stream;

enum e2b_framing { E2B_ENVELOPES, E2B_LINES };

/* Neither is called from within a function of this header, or after e2b_stream_end(). */
struct e2b_stream_hooks {
    void (*drained)(void *context); /* it may no longer be behind */
    void (*gone)(void *context);    /* the client is; the stream must still be ended */
    void *context;
};

/* Takes over the call, which lasts until the stream is ended. Nothing is sent yet. */
struct e2b_stream *e2b_stream_new(struct api_call *call, enum e2b_framing framing,
                                  struct e2b_stream_hooks hooks);
/* Sends the reply's head, as the first message would. */
void e2b_stream_open(struct e2b_stream *stream);
bool e2b_stream_is_open(const struct e2b_stream *stream);
/* It may go on for ever, so it holds up no drain. */
void e2b_stream_let_last(struct e2b_stream *stream);
/* Takes over a message to send as often as the client asked for a sign of life. */
void e2b_stream_keep_alive(struct e2b_stream *stream, json_t *message);

/* Takes over the message. */
void e2b_stream_send(struct e2b_stream *stream, json_t *message);
/* The same for one with about `size` bytes of text. `refine`, which may be NULL, changes it just
 * before it is encoded, on any thread. */
void e2b_stream_send_large(struct e2b_stream *stream, json_t *message, size_t size,
                           void (*refine)(json_t *message));
bool e2b_stream_is_behind(const struct e2b_stream *stream);
/* Of the messages that wait to be handed to the connection. */
size_t e2b_stream_waiting_bytes(const struct e2b_stream *stream);

/* Frees it, once all has left. A `status` other than 0 refuses the call if the stream is not open,
 * and is otherwise the error in the last envelope. Lines have no such place, so those of a sandbox
 * that is gone are broken off, which has clients ask after it. */
void e2b_stream_end(struct e2b_stream *stream, int status, const char *detail);
