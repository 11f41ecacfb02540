/* Puts a snapshot's files into a new box, in which none of the session's code has run. The records
 * may be hostile: nothing is written outside the box's own folders, or past its limits. It blocks.
 */
#pragma once

#include "snapshot/roots.h"
#include "snapshot/snapshot.h"

struct unpacking_outcome {
    uint64_t disk_bytes; /* what was written, but for packages */
    struct strlist warnings;
};

/* ERR_INVALID if its workspace does not suit the box's. It does not block. */
int unpacking_check(const struct roots *roots, const struct snapshot_description *description,
                    struct err *err);
/* ERR_TOO_LARGE names a limit, and ERR_INVALID is for records that make no sense. */
int unpacking_read(const struct roots *roots, const struct snapshot *snapshot,
                   struct unpacking_outcome *outcome, struct err *err);
