/* What stands around a sandbox's first process. That process reports its own as it is confined, and
 * a result's layers are told from the report. */
#pragma once

#include "sandbox/plan.h"

enum wall {
    WALL_MEMORY_CGROUP = 1 << 0,
    WALL_PIDS_CGROUP = 1 << 1,
    WALL_CPU_CGROUP = 1 << 2,
    WALL_NAMESPACES = 1 << 3,
    WALL_NO_CAPABILITIES = 1 << 4, /* and no way to gain any */
    WALL_NOT_ROOT = 1 << 5,
    WALL_TASK_RLIMIT = 1 << 6, /* on a count that is the run's alone */
    WALL_LANDLOCK = 1 << 7,
    WALL_SECCOMP = 1 << 8,
    WALL_BROKER = 1 << 9,
};

typedef unsigned wall_set;

/* Those that a box with these settings must have. It does not start with any other set. */
wall_set walls_planned(const struct plan_settings *settings);
/* Is its memory held by the watchdog alone? */
bool walls_watch_memory(const struct plan_settings *settings);
/* Can it write a folder of the host, and is there a limit on that? */
bool walls_watch_disk(const struct plan *box);
