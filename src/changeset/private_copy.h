/* The copy of a folder that a run works in where there is no overlay. */
#pragma once

#include "base/gitignore.h"
#include "changeset/ledger.h"

#include <stdatomic.h>

struct private_copy_order {
    int folder_fd, tree_fd;
    const struct gitignore *hide;
    const atomic_bool *is_unwanted;
    uid_t uid; /* -1 for ours */
    gid_t gid;
};

/* Fills the tree, and adds each path that it copied to `baseline`. It leaves out what is hidden,
 * special files, and what we or the folder's owner may not read. */
int private_copy_make(const struct private_copy_order *order, struct ledger *baseline,
                      struct err *err);
