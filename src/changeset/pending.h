/* The changes that wait in a set: what the run touched, held against the host's folder as it is. */
#pragma once

#include "changeset/kept_set.h"

/* Why a change is never applied. */
enum withheld {
    WITHHELD_NOT,
    WITHHELD_GIT,
    WITHHELD_GUARDED,
    WITHHELD_HIDDEN,
    WITHHELD_FOREIGN,
    WITHHELD_SPECIAL,
    WITHHELD_DEEP,
};

struct change {
    const char *path;
    struct file_state before; /* the host's, now */
    struct file_state after;  /* the run's */
    struct file_state base;   /* the host's that the run's was made from */
    enum withheld withheld;
    bool is_implied; /* a folder that only comes or goes with the changes inside it */
    bool is_ignored; /* by git; see ignored_mark() */
    bool is_chosen;  /* see choice_make() */
};

/* A zeroed one is empty. The changes are in the order of the ledger, which owns their paths. */
struct pending {
    struct ledger ledger;
    struct change *changes;
    size_t count;
    bool has_commits; /* the run moved a branch, a tag or HEAD */
};

#define AUTO_PENDING CLEANUP(pending_free) struct pending

void pending_free(struct pending *pending);
int pending_load(const struct kept_set *set, struct pending *pending, struct err *err);
struct change *pending_find(const struct pending *pending, const char *path);
/* Is there anything to tell the user of? A refreshed index of git's is not. */
bool pending_matters(const struct pending *pending);
/* For a set whose run is over: makes these its changes for good. Returns 1 if they matter. */
int pending_finish(struct kept_set *set, struct err *err);

const char *withheld_reason(enum withheld why);
/* Is it one that waits to be applied, and that a listing names? */
bool change_is_listed(const struct change *change);
bool change_conflicts(const struct change *change);
/* The permissions that an apply gives: no setuid bit, and no new right of others to write. */
mode_t change_permissions(const struct change *change);
