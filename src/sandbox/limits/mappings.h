/* Shared anonymous memory, which belongs to no process. */
#pragma once

#include "sandbox/tree.h"

/* How many such objects the members have mapped; SIZE_MAX if they could not all be looked at. */
size_t mappings_count_shared(const struct tree *tree, const struct tree_list *members);
