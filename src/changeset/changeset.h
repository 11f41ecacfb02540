/* A change set as the sandbox's side sees it: where a run's writes to a reviewed folder go. The
 * format is in docs/review.md. Every call but the getters blocks, and belongs on a worker. */
#pragma once

#include "base/err.h"
#include "changeset/manifest.h"

#include <stdatomic.h>
#include <sys/types.h>

struct changeset;

struct changeset_order {
    const char *tenant; /* NULL for the user's own */
    const char *folder; /* the host's; absolute, without links */
    enum changeset_kind kind;
    const struct strlist *hide;     /* patterns as in .gitignore; may be NULL */
    const struct strlist *guarded;  /* absolute paths that are never applied to; may be NULL */
    const atomic_bool *is_unwanted; /* another thread sets it to stop a copy */
    uid_t uid;                      /* the tree's owner; -1 for ours */
    gid_t gid;
};

/* The folder that holds every tenant's sets, which no run may see. NULL with no home. It does not
 * block, and the caller frees it. */
char *changeset_home(void);

/* Makes a set, with its copy if it is of that kind, and holds it until changeset_release() or this
 * process's end. ERR_TOO_LARGE if the tenant keeps as much as it may. */
int changeset_create(const struct changeset_order *order, struct changeset **out, struct err *err);

const char *changeset_id(const struct changeset *set);
/* Borrowed: the folder that holds its tenant's sets. */
int changeset_store_fd(const struct changeset *set);
/* Absolute and without links: the overlay's upper folder, or the copy. */
const char *changeset_tree(const struct changeset *set);

/* Once nothing in the sandbox can write any more: records what changed. Returns 1 if there is
 * something to review, or 0 if the set is going to vanish. After a failure the set is kept. */
int changeset_finish(struct changeset *set, struct err *err);
/* Finishes the set if that has not been done, removes all of it that is no change, and frees it.
 * For a copy that takes a while, so answer the caller first. Accepts NULL. */
void changeset_release(struct changeset *set);
