/* A stream of frames to and from one process of a session. What comes back may be hostile. */
#pragma once

#include "base/frame.h"

#include <event2/event.h>

#define LINK_FDS_MAX 4

struct link;

/* Either may free the link. */
struct link_hooks {
    void (*frame)(void *context, const struct frame *frame);
    /* The peer has hung up, or is `garbled`. Nothing more will come. */
    void (*broken)(void *context, bool garbled);
    void *context;
};

/* Takes `fd`, a Unix stream socket. */
struct link *link_new(struct event_base *events, int fd, struct link_hooks hooks);
/* A new link, and in `*peer` its other end. NULL with errno set on failure. */
struct link *link_new_pair(struct event_base *events, struct link_hooks hooks, int *peer);
void link_free(struct link *link);

/* Begins a frame, to be filled with frame_add() and sent with link_send(). */
struct buf *link_begin(struct link *link, const char *type);
/* Takes `fd`, which will arrive no later than the frame that is being made. */
void link_attach(struct link *link, int fd);
/* Never blocks, and calls no hook. A failure shows later, as `broken`. */
void link_send(struct link *link);
/* Passes on the frames that have arrived by now. */
void link_drain(struct link *link);
