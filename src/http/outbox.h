/* What waits to be written to a connection. */
#pragma once

#include "base/buf.h"

struct outbox;

struct outbox *outbox_new(void);
void outbox_free(struct outbox *outbox);

/* Copies `data`. */
void outbox_add(struct outbox *outbox, struct bytes data);
/* Takes the buffer's data with no copy, and leaves it empty. */
void outbox_take(struct outbox *outbox, struct buf *data);
/* From the one call to the other, each addition is framed as a chunk. */
void outbox_begin_chunks(struct outbox *outbox);
void outbox_end_chunks(struct outbox *outbox);

/* Writes as much as one turn of the loop may, to a non-blocking socket. Returns how much that was,
 * or a negative errno. SIGPIPE must be ignored. */
ssize_t outbox_write(struct outbox *outbox, int fd);
bool outbox_is_empty(const struct outbox *outbox);
/* All that was added since it was last empty: a taken buffer is held until the last of it left. */
size_t outbox_held(const struct outbox *outbox);
