/* Takes a session's state out of its sandbox, while it stands still: the state of its shells, its
 * interpreter's image, and its files. */
#pragma once

#include "session/life.h"
#include "snapshot/snapshot.h"

enum saving_purpose {
    /* In files that have no names. The session keeps it for its next fork, until it changes. */
    SAVING_FORK,
    SAVING_SNAPSHOT,
    SAVING_PAUSE, /* and the session ends */
};

struct saving_order {
    struct session *session;
    enum saving_purpose purpose;
    struct workers *workers; /* which may wait long for the sandbox */
    const char *trace_id;    /* as in a session_reply */
    /* Called as a session_reply is, before the session can be freed. `snapshot` is borrowed. */
    void (*done)(void *context, struct snapshot *snapshot, const struct err *err);
    void *context;
    const char *name; /* for a snapshot, and borrowed for the call; may be NULL */
};

/* Fails as gate_enter() does, or with ERR_INVALID if the policy lets runs at snapshots.dir. */
int saving_start(const struct saving_order *order, struct err *err);
