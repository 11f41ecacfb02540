/* Keeps a box's guards standing, from inside its init.
 *
 * A guard is a read-only mount on a name, which the run can neither write, rename nor remove. The
 * host can, and git and editors do whenever they save; the kernel then takes the mount away. So the
 * folders on the way are watched, and what takes the name is mounted in its turn. A hidden name
 * is kept in the same way, with a blank that nobody may open mounted on it. */
#pragma once

#include "base/err.h"
#include "base/strlist.h"
#include "sandbox/plan.h"

struct guard_mounts;

/* Mounts the plan's guards, once its writable paths are attached. `*out` stays NULL if there are
 * none, and otherwise lasts as long as the process. */
int guard_mounts_new(const struct plan *box, int scratch_fd, struct guard_mounts **out,
                     struct err *err);

enum guard_occasion {
    GUARD_CHANGE, /* a folder has changed; the host may be halfway through a save */
    GUARD_DEMAND, /* code is about to start, or has just finished */
    GUARD_END,    /* every process is dead */
};

/* Mounts again what has lapsed, and removes what is barred. The first call starts the watching,
 * which an idle box does without. Adds a sentence to `warnings` for each name that appeared. After
 * a failure, the box must not go on. */
int guard_mounts_renew(struct guard_mounts *guards, enum guard_occasion occasion,
                       struct strlist *warnings, struct err *err);
/* Returns a descriptor to poll, or -1, and may shorten the poll's timeout. Renew once that is
 * readable, or once the guards are overdue. */
int guard_mounts_wait(const struct guard_mounts *guards, int *timeout_ms);
bool guard_mounts_overdue(const struct guard_mounts *guards);
