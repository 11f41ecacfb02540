/* One output stream, kept in bounded memory: its head, its tail, and a count of the rest. */
#pragma once

#include "base/buf.h"

/* What even `unlimited` keeps, since a result is one document in memory. */
#define CAPTURE_MAX (256 * MIB)

enum stream { STREAM_STDOUT, STREAM_STDERR };

struct capture {
    struct buf head;
    struct buf tail; /* up to twice its share, so that dropping the old is rare */
    size_t tail_max;
    uint64_t total;
};

struct capture capture_new(uint64_t limit);
void capture_free(struct capture *capture);
void capture_add(struct capture *capture, struct bytes data);
bool capture_is_cut(const struct capture *capture);
/* Everything, or head, marker and tail, cut between characters. Borrows from `capture` or `room`.
 */
struct bytes capture_bytes(const struct capture *capture, struct buf *room);
