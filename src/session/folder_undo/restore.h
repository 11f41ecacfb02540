/* Makes a folder look as in a picture again. A file that is still there is written in place, so
 * that open descriptors stay good. Failures are negative errnos. */
#pragma once

#include "session/folder_undo/picture.h"

struct restore_notes {
    struct strlist moved; /* "INODE:PATH" of each file that is open, and had to be made anew */
    size_t unrestored;    /* names that the origin no longer has as they were, */
    char *first;          /* and the first of them */
    uint64_t written_bytes;
};

/* Takes away what has come since. Do it for every folder first, to make room on a full disk. */
int restore_clear(struct picture_walk *walk, struct picture *top, struct restore_notes *notes);
/* Then brings back the rest, and the picture's stamps up to date. */
int restore_fill(struct picture_walk *walk, struct picture *top, struct restore_notes *notes);
