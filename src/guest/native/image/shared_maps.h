/* Mappings made with MAP_SHARED. The loader makes every mapping private, so the image's own code
 * makes these again: of the new sandbox's file, or of a new file with the same contents. */
#pragma once

#include "guest/native/descriptors.h"

struct shared_maps {
    struct buf table, paths;
};

/* In the fork that writes the image. */
int shared_maps_note(struct shared_maps *maps, struct err *err);
/* After descriptors_restore(). The request is as for moves.h, and names the `shared_memory` folder.
 * It frees `maps`. */
int shared_maps_restore(struct shared_maps *maps, const struct descriptors *descriptors,
                        const struct frame *request, struct err *err);
