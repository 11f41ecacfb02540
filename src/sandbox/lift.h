/* An overlay with no privilege answers EXDEV to the renaming of a folder that its lower layer has.
 * To lift the folder is to make it anew in the upper layer, with the same name and contents. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct lift_order {
    uint64_t max_bytes; /* past that it fails with -ENOSPC, and the folder stays as it was */
    /* That much is about to be copied. False gives up. May be NULL. */
    bool (*copying)(void *context, uint64_t bytes);
    void *context;
};

/* Returns 0 or a negative errno; 0 too if a rename would work already, or fail for another reason.
 */
int lift_folder(const struct lift_order *order, int folder, const char *name);
