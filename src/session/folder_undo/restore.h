/* Makes a reviewed workspace look as in a picture again. A file that is still there is written in
 * place, so that open descriptors stay good. */
#pragma once

#include "session/folder_undo/picture.h"

struct restore_notes {
    struct strlist moved; /* "INODE:PATH" of each file that is open, and had to be made anew */
    size_t unrestored;    /* names that the origin no longer has as they were, */
    char *first;          /* and the first of them */
};

/* Returns 0 or a negative errno. It brings the picture's stamps up to date. */
int restore_picture(struct picture_walk *walk, struct picture *top, struct restore_notes *notes);
