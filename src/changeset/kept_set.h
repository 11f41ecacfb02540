/* A change set in the store, opened and locked for one piece of work. */
#pragma once

#include "base/gitignore.h"
#include "changeset/ledger.h"
#include "changeset/manifest.h"

/* The files of a set that are ledgers. */
#define SET_BASELINE "baseline"
#define SET_PENDING "pending"

struct kept_set {
    int store_fd; /* borrowed, as the id is */
    const char *id;
    int fd, lock;
    struct manifest manifest;
    struct gitignore hide;
    bool is_finished;       /* its changes are listed in SET_PENDING */
    int folder_fd, tree_fd; /* after kept_set_enter() */
};

#define KEPT_SET_CLOSED                                                                            \
    {                                                                                              \
        .fd = -1, .lock = -1, .folder_fd = -1, .tree_fd = -1                                       \
    }
#define AUTO_KEPT_SET CLEANUP(kept_set_close) struct kept_set

const char *kept_set_tree_name(enum changeset_kind kind);

/* `set` starts as KEPT_SET_CLOSED. It has the lock even if the manifest can't be read. */
int kept_set_open(struct kept_set *set, int store_fd, const char *id, struct err *err);
/* Opens the host's folder and the run's tree. */
int kept_set_enter(struct kept_set *set, struct err *err);
void kept_set_close(struct kept_set *set);
bool kept_set_has(const struct kept_set *set, const char *name);
/* Of a finished set. */
bool kept_set_is_empty(const struct kept_set *set);

/* What the run has touched and nobody has settled, as scan_tree() gives it. */
int kept_set_touched(const struct kept_set *set, struct ledger *touched, struct err *err);
/* Records, for each path of the sorted `news`, the host's state from which the run's version now
 * counts as made. That version is no longer pending, unless its state is FILE_STATE_UNKNOWN. */
int kept_set_settle(const struct kept_set *set, const struct ledger *news, struct err *err);
/* Makes `pending` the whole of the set, which is then finished, and notes the room it takes. */
int kept_set_keep(struct kept_set *set, const struct ledger *pending, struct err *err);
/* Removes from a finished set's tree all that is not pending. It needs no lock. */
void kept_set_prune(int set_fd, enum changeset_kind kind);
