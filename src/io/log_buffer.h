/* The newest part of a stream that may never end. Readers name their place by its offset in the
 * whole, so reading takes nothing away, and each can tell how much it missed. */
#pragma once

#include "base/buf.h"

struct log_buffer {
    struct buf kept; /* up to twice `max`, so that dropping the old is rare */
    size_t max;
    uint64_t total;
};

/* Borrows from the buffer, until more is added. */
struct log_piece {
    struct bytes data;
    uint64_t dropped; /* between the offset asked for and `data` */
    uint64_t next;    /* the offset after it */
};

struct log_buffer log_buffer_new(size_t max);
void log_buffer_free(struct log_buffer *log);
void log_buffer_add(struct log_buffer *log, struct bytes data);
/* All from `offset` on, cut between characters. Unless `is_whole`, the first bytes of a character
 * wait for the rest. */
struct log_piece log_buffer_since(const struct log_buffer *log, uint64_t offset, bool is_whole);
