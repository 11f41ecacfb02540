/* What a reviewed workspace started from. All of it is borrowed from the box. */
#pragma once

#include "base/strlist.h"

struct origin {
    const char *folder;           /* the host's; NULL if nothing is under review */
    const char *tree;             /* on the host: the copy, or the overlay's upper layer */
    bool is_overlay;              /* what `tree` lacks is then as in `folder` */
    const struct strlist *hidden; /* paths in `folder` that the workspace never had */
};

/* For a plain path beneath the folder. */
bool origin_hides(const struct origin *origin, const char *beneath);
/* Is it sure that nothing at or beneath this name of the workspace has changed? "" is the top. */
bool origin_is_untouched(const struct origin *origin, const char *beneath);
/* Opens a folder of the host's, following no link. "" is the top. */
int origin_open(const struct origin *origin, const char *beneath);
