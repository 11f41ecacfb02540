/* Reads an image's tables. They may be damaged or forged, and are checked before any is used. */
#pragma once

#include "guest/native/image/format.h"

struct image {
    int fd;
    char *tables; /* which all the others point into */
    const struct image_header *header;
    const struct image_region *regions;
    const struct image_run *runs;
    const struct image_file *files;
    const char *paths;
    struct bytes notes;
    uint64_t pages_offset;
    uint64_t inode;
};

/* Refuses one that is not sound, or is not for this processor. Borrows `fd`. */
int image_read(int fd, struct image *image, struct err *err);
void image_free(struct image *image);
#define AUTO_IMAGE CLEANUP(image_free) struct image
