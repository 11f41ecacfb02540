/* Paths as text, and the user's standard folders. Returned strings are the caller's to free. */
#pragma once

#include "base/strlist.h"

#include <stdbool.h>
#include <sys/types.h>

/* Is `path` the folder `top`, or below it? Both are absolute and normal. */
bool path_within(const char *path, const char *top);
/* The first of `tops` that `path` is within, or NULL. */
const char *path_holder(const struct strlist *tops, const char *path);
/* Is it relative, with no empty, "." or ".." part? */
bool path_is_plain(const char *path);
const char *path_name(const char *path);
char *path_parent(const char *path);
/* Joins a relative `path` to `base` (NULL: the current folder), and drops "." and repeated
 * slashes. ".." stays, since only the file system knows what it means. */
char *path_absolute(const char *base, const char *path);
/* Adds the absolute folders of a colon-separated list, which may be NULL. */
void path_list_folders(const char *list, struct strlist *folders);
/* The first executable `name` in a colon-separated list of absolute folders, or NULL. */
char *path_search(const char *name, const char *folders);
/* "fumehood" in the XDG folder that `variable` names, else under ~/`fallback`; NULL with no home.
 */
char *path_user_dir(const char *variable, const char *fallback);
/* mkdir -p; returns 0 or a negative errno. */
int path_make_dirs(int dir_fd, const char *path, mode_t mode);
