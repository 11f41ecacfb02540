/* A file or a folder on its way into or out of a session, as a tar archive, in constant memory.
 * A worker handles one piece while the loop moves the next. Paths and errors are as in
 * session/files.h; session/unpack.h and pack.h say what an archive holds. */
#pragma once

#include "session/session.h"

struct transfer;

/* None is called from within a function of this header. */
struct transfer_hooks {
    /* Inward: there is room again, after transfer_add() said that there was none. */
    void (*ready)(void *context);
    /* Outward: the next piece, whose data it may take. */
    void (*piece)(void *context, struct buf *data);
    /* It is over, perhaps early, and has its audit record. After this it is gone. */
    struct session_reply reply;
};

/* It is outward if it has a `piece` hook. */
int transfer_start(struct session *session, const char *path, struct transfer_hooks hooks,
                   struct transfer **out, struct err *err);
/* The caller has gone. The reply still comes. */
void transfer_abort(struct transfer *transfer);

/* Inward. Copies `data`, of up to TRANSFER_ADD_MAX, and returns whether there is room for more. */
#define TRANSFER_ADD_MAX (256 * KIB)
bool transfer_add(struct transfer *transfer, struct bytes data);
void transfer_end(struct transfer *transfer);

/* Outward. Stops or resumes `piece`. */
void transfer_pause(struct transfer *transfer, bool paused);
