/* Finds the paths that a run has touched. The tree is hostile, and may be changing. */
#pragma once

#include "base/gitignore.h"
#include "changeset/ledger.h"
#include "changeset/manifest.h"

struct scan_order {
    const struct manifest *manifest;
    const struct gitignore *hide;
    int set_fd, folder_fd;
    const char *tree_name;
    /* For each path that it has: the tree's state when nothing was pending there, and the host's
     * that the run's version was made from. */
    const struct ledger *baseline;
};

/* Fills and sorts `touched`: the state that the run left, and the one that the host must still have
 * for there to be no conflict. It compares no content. */
int scan_tree(const struct scan_order *order, struct ledger *touched, struct err *err);
