/* How a request ended. */
#pragma once

#include "base/codec.h"
#include "io/capture.h"

struct ending {
    json_t *result; /* NULL only if a signal came first */
    bool audit_failed;
    int signal;     /* what we got that cancelled it; SIGPIPE if our reader left */
    int lost_errno; /* why else its output could not be written */
    bool on_terminal;
    bool mid_line; /* its standard error, or its terminal, ended with no newline */
};

#define AUTO_ENDING CLEANUP(ending_free) struct ending

/* For each piece of output that is passed on. */
void ending_note_output(struct ending *ending, enum stream stream, struct bytes data);
void ending_free(struct ending *ending);
/* Dies of the signal that cancelled a request, so that a shell's loop stops too. Returns the status
 * to exit with where that has no effect, or only suspends us. */
int ending_raise(const struct ending *ending);
