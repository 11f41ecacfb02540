/* A session's state outside its sandbox, as a plain value: in the store, or for forks in files that
 * have no names. Counted by reference, on the loop. */
#pragma once

#include "base/layer.h"
#include "io/workers.h"
#include "snapshot/description.h"

struct snapshot {
    unsigned references;
    struct workers *workers; /* close its files, whose last close may free a great deal */
    struct snapshot_description description;
    int files_fd;
    int image_fd;               /* of no use unless the description has an image */
    struct snapshot_part stamp; /* as packing_write() gave it; only in the engine that took it */
};

/* Its descriptors start as -1. */
struct snapshot *snapshot_new(struct workers *workers);
struct snapshot *snapshot_hold(struct snapshot *snapshot);
/* Accepts NULL. */
void snapshot_release(struct snapshot *snapshot);

/* Gives it two empty files in `folder` that have no names. Blocks. */
int snapshot_make_nameless(struct snapshot *snapshot, const char *folder, struct err *err);
/* The largest image that a session under these limits may have. Those of its pages that it never
 * writes are in no count of its memory, so without this a chain of forks could grow for ever. */
uint64_t snapshot_image_max(const struct limits *limits);
