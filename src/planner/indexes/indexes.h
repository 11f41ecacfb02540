/* The package indexes that the caller's own tools are set to use, and what a run needs in order to
 * use them too. Only the user's and the system's settings count: a project's are the run's to read,
 * and allow no host. */
#pragma once

#include "planner/indexes/findings.h"
#include "sandbox/plan.h"

/* Settings that can't be read give a warning, and then that tool's public index is not allowed in
 * their place. It reads files, so it is for a worker. */
void indexes_find(const struct indexes_order *order, struct indexes *out);
void indexes_free(struct indexes *indexes);

/* Adds the paths of `authorities`. */
void indexes_list_authorities(const struct indexes *indexes, struct strlist *paths);
void indexes_add_files(const struct indexes *indexes, struct plan *zone);
/* `all_authorities` is NULL, or a file that takes the place of each tool's own. */
void indexes_environment(const struct indexes *indexes, const char *own_dir,
                         const char *all_authorities, struct strlist *env);
