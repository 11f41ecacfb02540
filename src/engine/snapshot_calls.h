/* Takes, restores, lists and deletes snapshots, for engine/engine.h. */
#pragma once

#include "session/session.h"

struct keeping;

enum snapshot_verb {
    SNAPSHOT_LIST,    /* answers {snapshots}, the oldest first, each as taking one does */
    SNAPSHOT_DELETE,  /* has no answer */
    SNAPSHOT_RESTORE, /* answers as restoring_start() does */
};

/* Borrowed for the call. Its policy says where the snapshots are; but for a restore, only its
 * tenant, agent and tags are of any other use. */
struct snapshot_request {
    enum snapshot_verb verb;
    const char *id;
    struct session_options options;
    bool reseed;
};

/* ERR_NOT_FOUND for a snapshot that this tenant does not have, and ERR_INVALID for one that is
 * damaged, or does not suit the policy. */
int snapshot_calls_start(struct keeping *keeping, const struct snapshot_request *request,
                         struct session_reply reply, struct err *err);
/* Answers as snapshot_description_show() does. ERR_TOO_LARGE is snapshots.max_size. `name` may be
 * NULL. */
int snapshot_calls_take(const struct keeping *keeping, struct session *session, const char *name,
                        struct session_reply reply, struct err *err);
