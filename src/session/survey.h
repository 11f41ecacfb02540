/* A bounded look at what lies beneath a place, for listings and searches. It can keep to a
 * project's own files: then it leaves out .git, environments, and what git ignores. */
#pragma once

#include "session/paths.h"

struct survey {
    /* Returns whether to go on. It does not get the top, unless that is not a folder. */
    bool (*visit)(void *context, const struct tree_entry *entry);
    void *context;
    bool own_files_only; /* but for a top that would itself be left out */
    bool is_shallow;     /* it enters no folder but the top */

    bool truncated;          /* it was stopped, or ran out of time or depth */
    struct strlist left_out; /* the first few paths; the caller frees it */
};

/* The caller acts as the run. What can't be read is passed over. */
int survey_take(struct survey *survey, const struct place *place, struct err *err);
