/* What the calls on snapshots and paused sessions share. The engine makes it at the first of them.
 */
#pragma once

#include "audit/open_logs.h"
#include "session/sessions.h"
#include "snapshot/part.h"

/* All but `calls` stays as it is. */
struct keeping {
    struct event_base *events;
    struct sessions *sessions;
    struct open_logs *logs;
    struct workers *closers; /* as in a snapshot */
    /* Of their own, since they wait for sandboxes, disks and locks, and must hold up no run. */
    struct workers *workers;
    struct part_memory *verified;
    unsigned calls; /* that are under way, and that no session counts */
};
