/* How a request ended. */
#pragma once

#include "base/codec.h"

struct ending {
    json_t *result; /* NULL only if a signal came first */
    bool audit_failed;
    int signal;     /* what we got that cancelled it; SIGPIPE if our reader left */
    int lost_errno; /* why else its output could not be written */
    bool mid_line;  /* its standard error ended with no newline */
};

#define AUTO_ENDING CLEANUP(ending_free) struct ending

void ending_free(struct ending *ending);
/* Dies of the signal that cancelled a request, so that a shell's loop stops too. Returns the status
 * to exit with where that has no effect, or only suspends us. */
int ending_raise(const struct ending *ending);
