/* The steps that prepare a host. Each is a piece of shell, so what is printed is what is run. */
#pragma once

#include "base/buf.h"

enum step_state {
    STEP_TO_DO,
    STEP_DONE,
    STEP_NOT_NEEDED,
    STEP_BLOCKED, /* something is in the way that is not ours to change */
};

struct step {
    const char *name;
    const char *purpose;
    enum step_state state;
    const char *note; /* may be NULL */
    struct buf commands;
};

#define AUTO_STEP CLEANUP(step_free) struct step

/* Looks at the host as it is now. False past the last step. */
bool step_inspect(size_t index, struct step *step);
void step_free(struct step *step);
