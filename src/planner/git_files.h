/* Reads how a git repository is laid out, as gitrepository-layout(5) describes it. Paths that are
 * returned have no links, and are the caller's to free; NULL means that there is none. */
#pragma once

#include <stdbool.h>

/* It goes by names and files that are guarded, so a run can't disguise one for the next run. One
 * that can't be examined counts. */
bool git_files_is_folder(const char *path);
/* Is it where a linked worktree's own git folder would be? */
bool git_files_is_worktree(const char *folder);
/* The git folder that a worktree's own shares its hooks, configuration and objects with. */
char *git_files_common(const char *folder);
/* The git folder that a `.git` file names. */
char *git_files_follow(const char *pointer);
/* The `.git` file of the submodule or linked worktree that this git folder says that it serves. */
char *git_files_pointer_to(const char *folder);
/* Where core.hooksPath leads, whether or not it exists. */
char *git_files_hooks_path(const char *folder);
