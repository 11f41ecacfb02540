/* Opens a session that goes on from a snapshot: a fresh sandbox, then the files, then the image. */
#pragma once

#include "session/sessions.h"
#include "snapshot/snapshot.h"

struct restoring_order {
    struct sessions *sessions;
    struct workers *workers;
    struct snapshot *snapshot;
    const char *action; /* AUDIT_FORK, AUDIT_RESTORE or AUDIT_RESUME */
    bool reseed;
};

/* The snapshot's variables, agent and metadata are used where `options` have none. It fails as
 * sessions_open() does, and leaves no session. The answer is that call's, with `state_lost` and
 * `warnings`. */
int restoring_start(const struct restoring_order *order, const struct session_options *options,
                    struct session_reply reply, struct err *err);
