/* A mark shares its shared mappings with the interpreter that moved on. */
#pragma once

#include "guest/native/descriptors.h"

/* After descriptors_rewind(). A file that has been made anew is mapped in the old one's place, and
 * `answer` gets a `warning` if some shared memory stays as the undone steps left it. */
void mapped_files_rewind(const struct descriptors *all, struct buf *answer);
