/* The files of ours that a run needs, and the programs that it may execute. */
#pragma once

#include "planner/view.h"

/* The runner, and `python` and `pip` that mean the chosen interpreter, which may be NULL. */
void guest_files_add(struct plan *zone, const struct interpreter *interpreter);
/* Turns allowed_commands into the files that the kernel may execute. `path` is the run's PATH,
 * without our own folder. A command that is not installed allows nothing. */
void guest_files_add_allowlist(struct plan *zone, const struct view *view,
                               const struct policy *policy, const struct interpreter *interpreter,
                               const char *path);
