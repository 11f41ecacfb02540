/* The guards of a box that is being planned: what stays read-only inside its writable folders. */
#pragma once

#include "base/err.h"
#include "planner/path_trace.h"
#include "planner/path_watch.h"
#include "sandbox/plan.h"

/* All of it is borrowed from the layout. */
struct guard_list {
    const struct strlist *writable;
    struct plan *box;
    struct path_watch *watch;
    struct strlist *guarded;
    struct strlist *warnings;
};

/* Has the box mounts of its own to guard with? */
bool guard_list_can_hold(const struct guard_list *list);
/* The writable path that a real path is in, or NULL. */
const char *guard_list_holder(const struct guard_list *list, const char *path);
/* For a real path inside a writable folder. `kind` is one that grant_is_guard(). */
void guard_list_add(struct guard_list *list, enum grant_kind kind, const char *path);
/* Takes over `text`, for every result to carry. */
void guard_list_warn(struct guard_list *list, char *text);
/* Judges a failure, with that errno, to look at `path`. It is none if nothing is there for a run
 * to reach. But a run can close a folder to hide what is in it, and the next one open it again. */
int guard_list_check_unseen(const struct guard_list *list, const char *path, int error,
                            struct err *err);
