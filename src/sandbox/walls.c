#include "sandbox/walls.h"

bool walls_watch_memory(const struct plan_settings *settings)
{
    return !settings->memory_cgroup && settings->limits.memory_bytes != UNLIMITED;
}

bool walls_watch_disk(const struct plan *box)
{
    const struct limits *limits = &box->settings.limits;
    bool on_host = false;
    struct grant grant;
    PLAN_EACH (box, grant)
        on_host |= grant_is_box_tree(grant.kind);
    return on_host && (limits->disk_bytes != UNLIMITED || (plan_find(box, GRANT_PACKAGES).path &&
                                                           limits->packages_bytes != UNLIMITED));
}

wall_set walls_planned(const struct plan_settings *settings)
{
    const struct level_traits *traits = level_traits(settings->level);
    const struct {
        enum wall wall;
        bool planned;
    } table[] = {
        {WALL_MEMORY_CGROUP, settings->memory_cgroup},
        {WALL_PIDS_CGROUP, settings->pids_cgroup},
        {WALL_CPU_CGROUP, settings->cpu_cgroup},
        {WALL_NAMESPACES, traits->own_processes},
        {WALL_NO_CAPABILITIES, true},
        {WALL_NOT_ROOT, settings->uid != 0},
        /* The kernel exempts root. */
        {WALL_TASK_RLIMIT, traits->own_users && settings->counts_tasks && settings->uid != 0 &&
                               !settings->pids_cgroup && settings->limits.processes != UNLIMITED},
        {WALL_LANDLOCK, traits->brokered || settings->landlock},
        {WALL_SECCOMP, true},
        {WALL_BROKER, traits->brokered || (walls_watch_memory(settings) && settings->can_broker)},
    };
    wall_set walls = 0;
    for (size_t i = 0; i < COUNT_OF(table); i++)
        walls |= table[i].planned ? table[i].wall : 0;
    return walls;
}
