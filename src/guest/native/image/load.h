/* Replaces the calling process's memory with an image, and jumps into it. */
#pragma once

#include "guest/native/image/read.h"

/* The caller is a confined process with one thread. `request` is a whole frame, for moves.h and for
 * the image's code, which gets no descriptors but 0, 1, 2 and `link`.
 *
 * Returns only if it refuses. If it fails later, it tells the link so, and the process ends. */
int image_load(const struct image *image, int link, const struct frame *request, struct err *err);
