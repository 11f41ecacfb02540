/* Keeps runs from the files that make git execute something on the host: hooks, configuration, and
 * the files that say where those are.
 *
 * Runs may have written all that is read here. So it only ever adds guards and warnings. */
#pragma once

#include "planner/guard_list.h"

/* For the repositories that `granted`, the real paths that a policy makes writable, are, lie in the
 * git folder of, or are the top of; with their submodules and worktrees. */
int git_guards_add(struct guard_list *list, const struct strlist *granted, struct err *err);
/* If `work_dir` is a linked worktree or a submodule, the git folder that a commit there writes, for
 * the caller to free. NULL unless that folder names `work_dir` in turn. */
char *git_guards_outer_folder(const char *work_dir);
