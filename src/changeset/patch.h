/* The diff of the chosen changes, which git makes.
 *
 * Git never sees the host's folder or the run's tree. It is handed both versions of each file as
 * two commits in an empty repository of ours, and so reads no configuration and no attributes. */
#pragma once

#include "changeset/pending.h"

#define PATCH_MAX (64 * MIB)

/* Adds what `git apply` takes. ERR_TOO_LARGE if it does not fit. */
int patch_make(const struct kept_set *set, const struct pending *pending, struct buf *patch,
               struct err *err);
