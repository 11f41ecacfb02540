/* Frames between the engine and code in a sandbox, which may be hostile.
 *
 * A field is a 32-bit little-endian length and that many bytes. A frame is a field that holds
 * fields: its type, then keys and values in turn. A key may repeat. */
#pragma once

#include "base/buf.h"
#include "base/strlist.h"

#include <sys/types.h>

struct frame {
    struct bytes type;
    struct bytes pairs;
};

/* Returns the mark that frame_end() takes. Check `overflowed` afterwards. */
size_t frame_begin(struct buf *buf, const char *type);
void frame_add(struct buf *buf, const char *key, struct bytes value);
void frame_add_text(struct buf *buf, const char *key, const char *value);
void frame_add_number(struct buf *buf, const char *key, int64_t value);
void frame_add_each(struct buf *buf, const char *key, const struct strlist *values);
void frame_end(struct buf *buf, size_t mark);

/* Reads the first frame of `input`, and borrows from it. Returns the bytes that it takes up, 0 if
 * it is not whole yet, -EMSGSIZE if it is longer than `max`, or -EBADMSG. */
ssize_t frame_parse(struct bytes input, size_t max, struct frame *frame);
/* Steps through a copy of `frame->pairs`. */
bool frame_next(struct bytes *pairs, struct bytes *key, struct bytes *value);
/* The first value of `key`; its data is NULL if there is none. */
struct bytes frame_get(const struct frame *frame, const char *key);
int64_t frame_get_number(const struct frame *frame, const char *key, int64_t fallback);
/* Reads a file that holds one frame, from its start, into `text`, from which `frame` borrows. */
bool frame_read_file(int fd, struct buf *text, struct frame *frame);
