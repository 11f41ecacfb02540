#include "sandbox/confine.h"

#include "base/fd.h"
#include "sandbox/fixed_fds.h"
#include "sandbox/landlock.h"
#include "sandbox/process.h"
#include "sandbox/rules.h"
#include "sandbox/syscalls.h"
#include "sandbox/unused_namespaces.h"
#include "sandbox/walls.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>
#include <unistd.h>

/* With no count of the run's own, the kernel's count of the user's tasks stops a fork bomb this far
 * above what the host has now, should it outrun the watchdog. */
#define FORK_BOMB_MARGIN 2048

struct entry {
    struct order *order;
    const struct plan_settings *settings;
    const struct level_traits *traits;
    unsigned filters;
    int self; /* a pidfd */
    int listener;
    wall_set walls; /* those that stand so far */
};

static int join_cgroups(struct entry *entry, struct err *err)
{
    const int *join = &entry->order->fds[FD_JOIN];
    int rc = cgroup_join(join, err);
    /* Controllers may share a hierarchy, and then one joining serves them all. */
    if (rc == 0 && (join[CGROUP_MEMORY] >= 0 || join[CGROUP_PIDS] >= 0 || join[CGROUP_CPU] >= 0))
        entry->walls |= walls_planned(entry->settings) &
                        (WALL_MEMORY_CGROUP | WALL_PIDS_CGROUP | WALL_CPU_CGROUP);
    return rc;
}

/* The template entered the pid namespace before it forked; a cold run was born in them all. */
static int join_namespaces(struct entry *entry, struct err *err)
{
    const int *namespaces = &entry->order->fds[FD_NAMESPACES];
    for (int i = 1; i < NAMESPACE_COUNT; i++)
        if (namespaces[i] >= 0 && setns(namespaces[i], 0) < 0)
            return err_sys(err, "join the sandbox's namespaces");
    return 0;
}

static int become_ordinary(struct entry *entry, struct err *err)
{
    sigset_t none;
    sigemptyset(&none);
    umask(entry->settings->umask);
    /* A session of its own has no terminal to type into. A process that is not dumpable could not
     * open its own /dev/stderr, and the watchdog could not see into it. */
    if (sigprocmask(SIG_SETMASK, &none, NULL) < 0 || setsid() < 0 ||
        prctl(PR_SET_DUMPABLE, 1, 0, 0, 0) < 0)
        return err_sys(err, "start a new session");
    /* When the host itself is short of memory, a run goes before anything else. Not a wall, and
     * there may be no /proc. */
    fd_write_text_at(AT_FDCWD, "/proc/self/oom_score_adj", "1000");
    const char *workspace = plan_find(&entry->order->plan, GRANT_WORKSPACE).path;
    return chdir(workspace) < 0 ? err_sys(err, "enter %s", workspace) : 0;
}

int confine_place_fds(const int *fds, const int *places, size_t count, struct err *err)
{
    int lifted[8];
    for (size_t i = 0; i < count; i++) {
        bool in_the_way = false;
        for (size_t j = 0; j < count; j++)
            in_the_way |= fds[i] == places[j];
        /* Past the last place, which is the highest. */
        lifted[i] = in_the_way ? fcntl(fds[i], F_DUPFD_CLOEXEC, places[count - 1] + 1) : fds[i];
        if (in_the_way && lifted[i] < 0)
            return err_sys(err, "set up the standard streams");
    }
    for (size_t i = 0; i < count; i++)
        if (dup2(lifted[i], places[i]) < 0)
            return err_sys(err, "set up the standard streams");
    return 0;
}

static int drop_privileges(struct entry *entry, struct err *err)
{
    /* The bounding set ends where the kernel says EINVAL. Without a user namespace we may lack the
     * right to shrink it, and no_new_privs then does its job. */
    int capability = 0;
    while (prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0)
        capability++;
    if (errno != EINVAL && (errno != EPERM || entry->traits->own_users))
        return err_sys(err, "drop the capability bounding set");
    return process_keep_capabilities(0, err);
}

static int lower_rlimit(int resource, uint64_t soft, uint64_t hard, struct err *err)
{
    struct rlimit limit;
    if (hard == UNLIMITED)
        return 0;
    if (getrlimit(resource, &limit) < 0)
        return err_sys(err, "read a resource limit");
    limit.rlim_max = hard < limit.rlim_max ? hard : limit.rlim_max;
    limit.rlim_cur = soft < limit.rlim_max ? soft : limit.rlim_max;
    return setrlimit(resource, &limit) < 0 ? err_sys(err, "set a resource limit") : 0;
}

int confine_size_stack(const struct limits *limits, struct err *err)
{
    return lower_rlimit(RLIMIT_STACK, limits->stack_bytes, limits->stack_bytes, err);
}

static int limit_tasks(struct entry *entry, struct err *err)
{
    uint64_t limit = entry->settings->limits.processes;
    if (entry->settings->pids_cgroup || limit == UNLIMITED)
        return 0;
    wall_set own_count = walls_planned(entry->settings) & WALL_TASK_RLIMIT;
    struct sysinfo host = {0};
    if (!own_count && sysinfo(&host) < 0)
        return err_sys(err, "count the host's processes");
    /* In a count of its own, the one more is the init. */
    limit += own_count ? 1 : host.procs + FORK_BOMB_MARGIN;
    entry->walls |= own_count;
    return lower_rlimit(RLIMIT_NPROC, limit, limit, err);
}

static int enter_landlock(struct entry *entry, struct err *err)
{
    int ruleset = entry->order->fds[FD_RULESET];
    if (!entry->traits->brokered && !entry->settings->landlock)
        return 0; /* a kernel without Landlock, which the result's layers say */
    int rc = entry->traits->private_root ? 0 : rules_add_self(ruleset, err);
    if (rc == 0 && (rc = landlock_enter(ruleset, err)) == 0)
        entry->walls |= WALL_LANDLOCK;
    return rc;
}

static int load_filter(struct entry *entry, struct err *err)
{
    const struct plan_settings *settings = entry->settings;
    unsigned meter = settings->can_broker ? SYSCALLS_METER : SYSCALLS_RATION;
    bool notes = settings->can_broker && walls_watch_disk(&entry->order->plan);
    unsigned way_out = entry->traits->brokered ? SYSCALLS_LOOKUP : SYSCALLS_DIRECT;
    unsigned parts = entry->filters | (settings->proxy_port && settings->can_broker ? way_out : 0) |
                     (notes ? SYSCALLS_NOTE : 0) | (walls_watch_memory(settings) ? meter : 0) |
                     (plan_find(&entry->order->plan, GRANT_OVERLAY).path ? SYSCALLS_RENAME : 0) |
                     (unused_namespaces_suit(settings) ? SYSCALLS_USE : 0) |
                     (settings->allowlist ? SYSCALLS_NO_MEMFD : 0) |
                     (entry->traits->brokered ? SYSCALLS_BROKER : 0) |
                     (settings->can_broker ? SYSCALLS_SETGID : 0);
    /* Now, since the broker is asked about this call, and can't answer until it has been greeted.
     */
    if ((entry->self = process_open(getpid())) < 0)
        return err_sys(err, "open a pidfd");
    return syscalls_load(parts, &entry->listener, err);
}

/* Where the kernel can be asked, its answer counts, not what the steps above returned. */
static int confirm_walls(struct entry *entry, struct err *err)
{
    bool is_second_process = entry->traits->own_processes && getpid() == 2;
    entry->walls |= (is_second_process ? WALL_NAMESPACES : 0) |
                    (process_is_powerless() ? WALL_NO_CAPABILITIES : 0) |
                    (getuid() != 0 ? WALL_NOT_ROOT : 0) |
                    (syscalls_are_sealed() ? WALL_SECCOMP : 0);
    wall_set planned = walls_planned(entry->settings);
    /* One that only takes notes is no wall. */
    entry->walls |= entry->listener >= 0 ? planned & WALL_BROKER : 0;
    if (entry->walls != planned)
        return err_set(err, -ENOTSUP, "the kernel does not confirm every wall (%#x of %#x)",
                       entry->walls, planned);
    return 0;
}

static int greet_init(struct entry *entry, struct err *err)
{
    int fds[] = {entry->self, entry->listener};
    struct report report = {.kind = REPORT_CONFINED, .value = (int)entry->walls};
    int rc = report_send(entry->order->fds[FD_LINK], &report, fds, COUNT_OF(fds));
    return rc < 0 ? err_set(err, rc, "report to the sandbox's init: %s", strerror(-rc)) : 0;
}

/* A fork does not exec, so nothing is closed for it. */
static int close_everything_else(struct entry *entry, struct err *err)
{
    static const int places[] = {0, 1, 2, TEMPLATE_FD, CHANNEL_FD};
    int *fds = entry->order->fds;
    int kept[] = {fds[FD_STDIN], fds[FD_STDOUT], fds[FD_STDERR], fds[FD_LINK], fds[FD_CHANNEL]};
    int rc = confine_place_fds(kept, places, COUNT_OF(places), err);
    if (rc < 0)
        return rc;
    fds[FD_LINK] = TEMPLATE_FD;
    if (fcntl(CHANNEL_FD, F_SETFD, FD_CLOEXEC) < 0 || fd_close_others(places, COUNT_OF(places)) < 0)
        return err_sys(err, "close inherited descriptors");
    return 0;
}

static int set_rlimits(struct entry *entry, struct err *err)
{
    const struct limits *limits = &entry->settings->limits;
    uint64_t cpu_s =
        limits->cpu_time_ms == UNLIMITED ? UNLIMITED : (limits->cpu_time_ms + 999) / 1000;
    const struct {
        int resource;
        uint64_t soft, hard;
    } table[] = {
        /* Too small for a file; and unlike 0, it also stops a dump into a pipe. */
        {RLIMIT_CORE, 1, 1},
        {RLIMIT_CPU, cpu_s, cpu_s == UNLIMITED ? UNLIMITED : cpu_s + (cpu_s + 1) / 2},
        {RLIMIT_FSIZE, limits->file_size_bytes, limits->file_size_bytes},
        {RLIMIT_NOFILE, limits->open_files, limits->open_files},
        {RLIMIT_AS, limits->address_space_bytes, limits->address_space_bytes},
        {RLIMIT_STACK, limits->stack_bytes, limits->stack_bytes},
    };
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < COUNT_OF(table); i++)
        rc = lower_rlimit(table[i].resource, table[i].soft, table[i].hard, err);
    return rc;
}

// clang-format off
static int (*const steps[])(struct entry *, struct err *) = {
    join_cgroups,    /* first, so that all that follows is charged to the run */
    join_namespaces,
    become_ordinary,
    drop_privileges, /* after the namespaces, since joining one grants every capability in it */
    limit_tasks,
    enter_landlock,
    load_filter,
    confirm_walls,
    greet_init,
    close_everything_else,
    set_rlimits,     /* last: the steps above need descriptors that a tight limit would refuse */
};
// clang-format on

void confine(struct order *order, unsigned filters)
{
    struct entry entry = {order, &order->plan.settings, plan_traits(&order->plan), filters, -1, -1};
    struct err err = {"a step of confinement gave no clear answer"};
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        int rc = steps[i](&entry, &err);
        if (rc != 0) {
            report_failure(order->fds[FD_LINK], rc, &err);
            _exit(1);
        }
    }
    if (close(order->fds[FD_LINK]) < 0)
        _exit(1);
    for (size_t i = 0; i < ORDER_FDS; i++)
        order->fds[i] = -1;
}
