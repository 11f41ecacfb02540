/* Turns allowed_commands into the files that the kernel may execute. */
#pragma once

#include "planner/view.h"

/* `path` is the run's PATH, without our own folder. A command that is not installed allows nothing.
 * Returns a warning, for the caller to free, if one of the files is also a command that is not on
 * the list; else NULL. */
char *allowlist_add(struct plan *zone, const struct view *view, const struct policy *policy,
                    const struct interpreter *interpreter, const char *path);
