/* Which of the pending changes a call is about. */
#pragma once

#include "changeset/pending.h"

struct choice {
    const struct strlist *paths; /* files and folders; NULL for all, but none if it is empty */
    bool with_ignored;           /* otherwise only where a path has nothing else */
    bool with_withheld;          /* otherwise a path that has nothing else is ERR_FORBIDDEN */
};

/* Sets `is_chosen`. A path with no change is ERR_INVALID. */
int choice_make(const char *folder, struct pending *pending, const struct choice *choice,
                struct err *err);
