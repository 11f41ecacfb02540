/* From what a run was refused to the flags that would allow it. */
#pragma once

#include "base/codec.h"
#include "cli/options.h"

struct remedy_case {
    const struct options *options;
    const struct policy *policy;
    const json_t *result;
    const char *errors;  /* what the run printed, where its errors went */
    const char *program; /* one that could not be started, or NULL */
};

/* Flags to add to the same command, quoted for a shell; NULL if there are none that we would
 * advise. Unlike a result's hints, they go by the host's files, and so are for the host's user
 * alone. The caller frees them. */
char *remedy_find(const struct remedy_case *failed);
