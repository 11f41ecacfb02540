/* What has become of a box so far. */
#pragma once

#include "policy/policy.h"
#include "sandbox/order.h"
#include "sandbox/walls.h"

#include <jansson.h>

struct box_state {
    bool warm;
    bool ready;   /* confined, and waiting */
    bool settled; /* a warm one has finished preparing itself */
    bool ended;
    wall_set walls;    /* as its first process confirmed them */
    int status;        /* that process's wait status, or -1 */
    uint64_t ended_us; /* when it ended, by the init's clock; 0 if unknown */
    enum overrun last_overrun;
    bool failed;    /* through our fault or the host's, */
    struct err why; /* for this reason */

    /* Since box_clear_notes(). */
    enum overrun overrun; /* the first */
    bool crowded;
    json_t *denials; /* what the broker refused */
};

/* The first reason stays. */
void box_state_fail(struct box_state *state, int code, const char *text);
/* Takes a report of the init's that calls for nothing but a note. False for any other. */
bool box_state_note(struct box_state *state, struct report *report, const struct policy *policy,
                    enum level level);
