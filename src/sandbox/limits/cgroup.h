/* One cgroup for each sandbox, v2 or v1, always beneath the one that we were started in. */
#pragma once

#include "base/err.h"
#include "sandbox/plan.h"

enum controller { CGROUP_MEMORY, CGROUP_PIDS, CGROUP_CPU, CGROUP_CPU_USAGE, CGROUP_CONTROLLERS };
enum counter { COUNTER_OOM, COUNTER_PEAK, COUNTER_REFUSED, COUNTER_TASKS, COUNTER_CPU, COUNTERS };

/* Where we may make cgroups. */
struct cgroup_home {
    int version;                        /* 2, 1, or 0 where we may make none */
    char dirs[CGROUP_CONTROLLERS][768]; /* empty for a controller that we can't have */
};

/* In a delegated v2 cgroup that holds only us, this moves us to a leaf, as the kernel demands. */
void cgroup_find(struct cgroup_home *home);

/* Fills `join` and `counters`, whose unused entries stay as they were. */
int cgroup_make(const struct cgroup_home *home, const char *name,
                const struct plan_settings *settings, int join[CGROUP_CONTROLLERS],
                int counters[COUNTERS], struct err *err);
/* Moves the calling process, which has one thread. */
int cgroup_join(const int join[CGROUP_CONTROLLERS], struct err *err);
/* -EBUSY while a process is still in it. */
int cgroup_remove(const struct cgroup_home *home, const char *name);
/* Kills the processes in the cgroup `name` of the folder `parent`, and no other. */
void cgroup_kill(int parent, const char *name);
/* Kills, bytes, refused forks, tasks, or microseconds of CPU; 0 where there is no such counter. */
uint64_t cgroup_count(const int counters[COUNTERS], enum counter counter);
/* False too where there is no such counter, or it can't be read. */
bool cgroup_count_is_zero(const int counters[COUNTERS], enum counter counter);
/* Sets the CPU time to zero, and the peak to what is charged now. Only v1 can. */
int cgroup_reset_counts(const struct cgroup_home *home, const char *name);
