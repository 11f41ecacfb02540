/* Frames to and from one process of a sandbox. What comes back may be hostile. */
#pragma once

#include "base/frame.h"

#include <event2/event.h>

/* The longest frame that is taken. */
#define FRAME_STREAM_MAX (9 * MIB)

struct frame_stream;

enum frame_stream_end {
    FRAMES_HUNG_UP,
    FRAMES_GARBLED, /* the peer sent one that is malformed or too long */
    FRAMES_UNSENT,  /* one of ours could not be sent, though the peer was there */
};

/* Either may free the stream. */
struct frame_stream_hooks {
    void (*frame)(void *context, const struct frame *frame);
    /* Nothing more will come. */
    void (*ended)(void *context, enum frame_stream_end why);
    void *context;
};

/* A new stream, and in `*peer` its other end. NULL with errno set on failure. */
struct frame_stream *frame_stream_new(struct event_base *events, struct frame_stream_hooks hooks,
                                      int *peer);
/* Accepts NULL. */
void frame_stream_free(struct frame_stream *stream);
/* From now on, calls the hooks as frames come. */
void frame_stream_listen(struct frame_stream *stream);
/* Passes on the frames that have arrived by now. Within a hook it does nothing. */
void frame_stream_drain(struct frame_stream *stream);

/* Sending never blocks, and calls no hook. A failure shows later, as `ended`. */

/* Begins a frame, to be filled with frame_add() and sent with frame_stream_send(). */
struct buf *frame_stream_begin(struct frame_stream *stream, const char *type);
void frame_stream_send(struct frame_stream *stream);
/* Sends whole frames, and takes their buffer. */
void frame_stream_send_all(struct frame_stream *stream, struct buf *frames);
/* Takes `fd`, which will arrive no later than the next frame. */
void frame_stream_attach(struct frame_stream *stream, int fd);
/* Closes the last `count` that were attached, for a frame that will not be sent after all. */
void frame_stream_detach(struct frame_stream *stream, size_t count);
/* Has any frame been dropped unsent, for whatever reason? */
bool frame_stream_has_dropped(const struct frame_stream *stream);
