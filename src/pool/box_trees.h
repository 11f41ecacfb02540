/* The descriptors of a box's workspace and of its in-memory file system, which may be -1. */
#pragma once

#include "io/workers.h"
#include "sandbox/plan.h"

/* Takes both. The keeper or the init should be the last to close them, but may be quicker than we
 * are, so a worker closes those that would take long to empty. */
void box_trees_close(struct workers *workers, const struct plan *plan, int *workspace_fd,
                     int *scratch_fd);
bool box_trees_are_full(int scratch_fd);
