/* How each sandbox of a policy gets the host's folders, beyond plain grants: a work directory under
 * review, and names that are hidden. A plain value. */
#pragma once

#include "planner/view.h"

enum review_kind { REVIEW_NONE, REVIEW_OVERLAY, REVIEW_COPY };

struct host_folders {
    enum review_kind review;
    char *reviewed;           /* the work directory, without links; NULL with REVIEW_NONE */
    char *store;              /* the folder of all change sets; likewise */
    struct strlist unapplied; /* what would be guarded there, were it writable */
    struct strlist hide;      /* the policy's patterns */
    struct strlist searched;  /* the folders that they count from; empty if nothing is hidden */
    struct strlist writable;  /* those of them that a run can change */
};

struct host_folders_order {
    const struct policy *policy;
    const struct level_traits *traits;
    const struct view *view;
    const struct strlist *writable;
    const char *work_dir; /* without links; may be NULL */
    bool may_overlay;
};

/* Fills all but `unapplied`. Refuses what the level can't hold. */
int host_folders_plan(const struct host_folders_order *order, struct host_folders *folders,
                      struct err *err);
/* Does each box need work of its own, just before its run? */
bool host_folders_need_work(const struct host_folders *folders);
struct host_folders host_folders_copy(const struct host_folders *folders);
void host_folders_free(struct host_folders *folders);
