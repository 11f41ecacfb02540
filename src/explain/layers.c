#include "explain/layers.h"

#include <string.h>

#define CGROUP_REMEDY                                                                              \
    "set the limit, and start fumehood in a cgroup that it may write: with "                       \
    "`systemd-run --user --scope -p Delegate=yes`, or in a unit with Delegate=yes"

static const char *const remedies[LAYER_COUNT] = {
    [LAYER_FILESYSTEM] = "allow user namespaces, or use a kernel with Landlock",
    [LAYER_NETWORK] = "allow user namespaces, or use a kernel with Landlock",
    [LAYER_SYSCALLS] = "use a kernel with seccomp filters",
    [LAYER_PROCESS_TREE] = "allow user namespaces, or use a kernel with Landlock",
    [LAYER_USER] = "start fumehood as an ordinary user, or at the namespaces level with the work "
                   "directory on a file system that has idmapped mounts",
    [LAYER_COMMANDS] = "set allowed_commands to programs that are one command each, and allow user "
                       "namespaces on a kernel with Landlock",
    [LAYER_MEMORY] = CGROUP_REMEDY,
    [LAYER_CPU] = CGROUP_REMEDY,
    [LAYER_PROCESSES] = CGROUP_REMEDY,
    [LAYER_DISK] = "set the limit, allow user namespaces, and use the in-memory workspace with no "
                   "filesystem.write",
};

const char *layers_remedy(enum layer layer)
{
    return remedies[layer];
}

static const struct holding unconfirmed = {STATE_NONE, "the sandbox did not start"};

static struct holding enforced(const char *mechanism)
{
    return (struct holding){STATE_ENFORCED, mechanism};
}

static struct holding enforced_by(wall_set walls, wall_set needed, const char *mechanism)
{
    return (walls & needed) == needed ? enforced(mechanism) : unconfirmed;
}

/* `kernel` names what holds the limit, or is NULL where only the watchdog does. */
static struct holding limit(uint64_t value, const char *kernel)
{
    if (value == UNLIMITED)
        return (struct holding){STATE_NONE, "unlimited"};
    return kernel ? enforced(kernel) : (struct holding){STATE_BEST_EFFORT, "watchdog"};
}

static struct holding user(const struct plan_settings *settings, wall_set walls)
{
    if (!(walls & WALL_NOT_ROOT))
        return (struct holding){STATE_NONE, "root, with no capabilities"};
    return enforced_by(walls, WALL_NO_CAPABILITIES,
                       settings->switch_user ? "a dedicated user"
                                             : "the caller's unprivileged user");
}

static struct holding commands(const struct plan_settings *settings, wall_set walls)
{
    if (!settings->allowlist || !(walls & WALL_LANDLOCK))
        return (struct holding){STATE_NONE, settings->allowlist ? "no Landlock" : "any command"};
    if (settings->multicall)
        return (struct holding){STATE_BEST_EFFORT,
                                "Landlock, seccomp; an allowed program is other commands too"};
    if (!(walls & WALL_NAMESPACES))
        return (struct holding){STATE_BEST_EFFORT, "Landlock, seccomp"};
    return enforced_by(walls, WALL_SECCOMP, "Landlock, seccomp, a restricted loader");
}

struct layers layers_of(const struct host *host, const struct plan_settings *settings,
                        wall_set walls, bool on_host)
{
    bool spaces = walls & WALL_NAMESPACES;
    const char *cgroup = host->cgroups.version == 2 ? "cgroup v2" : "cgroup v1";
    const char *rlimit = walls & WALL_TASK_RLIMIT ? "rlimit" : NULL;
    const char *root = walls & WALL_LANDLOCK ? "mount namespace, Landlock" : "mount namespace";
    const struct limits *limits = &settings->limits;
    struct holding each[LAYER_COUNT] = {
        [LAYER_FILESYSTEM] =
            spaces ? enforced(root)
                   : enforced_by(walls, WALL_LANDLOCK | WALL_BROKER, "Landlock, broker"),
        [LAYER_NETWORK] = spaces
                              ? enforced("network namespace")
                              : enforced_by(walls, WALL_SECCOMP | WALL_BROKER, "seccomp, broker"),
        [LAYER_SYSCALLS] = enforced_by(walls, WALL_SECCOMP, "seccomp"),
        [LAYER_PROCESS_TREE] = spaces ? enforced("pid namespace")
                                      : enforced_by(walls, WALL_BROKER, "subreaper, broker"),
        [LAYER_USER] = user(settings, walls),
        [LAYER_COMMANDS] = commands(settings, walls),
        [LAYER_MEMORY] = limit(limits->memory_bytes, walls & WALL_MEMORY_CGROUP ? cgroup : NULL),
        [LAYER_CPU] = limit(limits->millicpus, walls & WALL_CPU_CGROUP ? cgroup : NULL),
        [LAYER_PROCESSES] = limit(limits->processes, walls & WALL_PIDS_CGROUP ? cgroup : rlimit),
        [LAYER_DISK] = limit(limits->disk_bytes, spaces && !on_host ? "tmpfs" : NULL),
    };
    struct layers layers = {settings->level};
    for (int i = 0; i < LAYER_COUNT; i++)
        layers.each[i] = walls ? each[i] : unconfirmed;
    return layers;
}

json_t *layers_describe(const struct layers *layers, bool warm)
{
    json_t *states = json_object();
    for (int i = 0; i < LAYER_COUNT; i++)
        json_object_set_new(states, layer_names[i],
                            json_pack("{ss ss}", "state", layer_state_names[layers->each[i].state],
                                      "mechanism", layers->each[i].mechanism));
    return json_pack("{ss sb so}", "level", level_names[layers->level], "warm", warm, "layers",
                     states);
}

static enum layer_state least_state(enum layer layer, const struct policy *policy)
{
    if (policy->require & 1U << layer)
        return STATE_ENFORCED;
    /* An allowlist that nothing holds is never taken for one. */
    return layer == LAYER_COMMANDS && !policy->any_command ? STATE_BEST_EFFORT : STATE_NONE;
}

int layers_check(const struct layers *layers, const struct policy *policy, struct err *err)
{
    for (enum layer layer = 0; layer < LAYER_COUNT; layer++) {
        const struct holding *found = &layers->each[layer];
        if (found->state < least_state(layer, policy))
            return err_set(err, -ENOTSUP,
                           "the policy requires the %s layer, which is %s here (%s); %s",
                           layer_names[layer], layer_state_names[found->state], found->mechanism,
                           remedies[layer]);
    }
    return 0;
}
