#include "sandbox/rules.h"

#include "base/fd.h"
#include "sandbox/landlock.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#define AUTO_RULES CLEANUP(landlock_free) struct landlock

static uint64_t executable_if(bool allowed)
{
    return allowed ? LANDLOCK_EXECUTE : 0;
}

static uint64_t device_access(const struct plan_settings *settings, const char *path)
{
    /* A shared mapping of /dev/zero is memory that the watchdog could not count. */
    return !settings->memory_cgroup && strcmp(path, "/dev/zero") == 0 ? LANDLOCK_READ
                                                                      : LANDLOCK_DEVICE;
}

static uint64_t zone_access(const struct plan_settings *settings, const struct grant *grant)
{
    bool private_root = level_traits(settings->level)->private_root;
    switch (grant->kind) {
    case GRANT_READ:
    case GRANT_DATA:
    case GRANT_COPY:
    case GRANT_FILE:
        /* One rule covers a private root, which holds nothing else. */
        return private_root ? 0 : LANDLOCK_READ | executable_if(!settings->allowlist);
    case GRANT_DEVICE:
        return device_access(settings, grant->path);
    case GRANT_LOADER:
    case GRANT_EXECUTE:
        return LANDLOCK_READ_FILE | LANDLOCK_EXECUTE;
    default:
        return 0;
    }
}

static uint64_t writable_access(const struct plan_settings *settings)
{
    return LANDLOCK_WRITE | executable_if(settings->exec_workspace && !settings->allowlist);
}

/* The engine resolved it. A link there now was put by a run, to choose what the next one gets. */
static int allow_grant(const struct landlock *rules, const struct grant *grant, uint64_t access,
                       struct err *err)
{
    if (grant->kind == GRANT_DEVICE)
        return landlock_allow(rules, grant->path, access, err);
    AUTO_FD fd = fd_open_real(AT_FDCWD, grant->path, O_PATH);
    if (fd < 0)
        return fd == -ENOENT ? 0 : err_sys(err, "open %s", grant->path);
    return landlock_allow_fd(rules, fd, access, err);
}

static int allow_grants(const struct landlock *rules, const struct plan *zone,
                        const struct plan *box, struct err *err)
{
    const struct plan_settings *settings = &box->settings;
    struct grant grant;
    int rc = 0;
    PLAN_EACH (zone, grant)
        if (rc == 0 && zone_access(settings, &grant))
            rc = allow_grant(rules, &grant, zone_access(settings, &grant), err);
    PLAN_EACH (box, grant)
        if (rc == 0 && (grant_is_box_tree(grant.kind) || grant.kind == GRANT_MEMORY))
            rc = allow_grant(rules, &grant, writable_access(settings), err);
    return rc;
}

static int allow_each(const struct landlock *rules, const char *const *paths, size_t count,
                      struct err *err)
{
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < count; i++)
        if (access(paths[i], F_OK) == 0) /* they are conveniences, and a host may hide any */
            rc = landlock_allow(rules, paths[i], LANDLOCK_READ, err);
    return rc;
}

static int allow_private_root(const struct landlock *rules, const struct plan_settings *settings,
                              struct err *err)
{
    int rc = landlock_allow(rules, "/", LANDLOCK_READ | executable_if(!settings->allowlist), err);
    if (rc == 0)
        rc = landlock_allow(rules, "/dev/pts", LANDLOCK_DEVICE, err);
    return rc;
}

/* What a run without a private root may read about the machine. Its parent domain must too. */
static const char *const machine[] = {
    "/proc/cpuinfo", "/proc/meminfo", "/proc/stat", "/proc/uptime", "/proc/loadavg",
    "/proc/filesystems",
    /* Libraries that size their pools by these fail if one exists and can't be read. */
    "/sys/fs/cgroup/cpu.max", "/sys/fs/cgroup/cpu/cpu.cfs_quota_us",
    "/sys/fs/cgroup/cpu/cpu.cfs_period_us", "/sys/fs/cgroup/memory.max",
    "/sys/fs/cgroup/memory/memory.limit_in_bytes"};

int rules_for_run(const struct plan *zone, const struct plan *box, struct err *err)
{
    bool private_root = plan_traits(box)->private_root;
    AUTO_RULES rules = {.fd = -1};
    /* A read-only mount does not stop connect(). With no private root, the broker does. */
    unsigned closed = private_root ? LANDLOCK_CLOSE_UNIX : LANDLOCK_CLOSE_TCP;
    int rc = landlock_new(&rules, LANDLOCK_CLOSE_SCOPES | closed, err);
    if (rc == 0)
        rc = private_root ? allow_private_root(&rules, &box->settings, err)
                          : allow_each(&rules, machine, COUNT_OF(machine), err);
    if (rc == 0)
        rc = allow_grants(&rules, zone, box, err);
    return rc < 0 ? rc : fd_take(&rules.fd);
}

int rules_for_parent(const struct plan *zone, const struct plan *box, struct err *err)
{
    /* The broker makes connections on loopback, writes answers into /proc/PID/mem, and opens the
     * far ends of the run's terminals. */
    AUTO_RULES rules = {.fd = -1};
    int rc = landlock_new(&rules, LANDLOCK_CLOSE_SCOPES, err);
    if (rc == 0)
        rc = landlock_allow(&rules, "/proc", LANDLOCK_READ | LANDLOCK_WRITE_FILE, err);
    if (rc == 0)
        rc = landlock_allow(&rules, "/dev/pts", LANDLOCK_DEVICE, err);
    if (rc == 0)
        rc = allow_each(&rules, machine, COUNT_OF(machine), err);
    if (rc == 0)
        rc = allow_grants(&rules, zone, box, err);
    return rc < 0 ? rc : fd_take(&rules.fd);
}

int rules_add_self(int ruleset_fd, struct err *err)
{
    static const char *const own[] = {"/proc/self/status", "/proc/self/stat", "/proc/self/statm",
                                      "/proc/self/maps",   "/proc/self/fd",   "/proc/self/cmdline"};
    struct landlock rules = {.fd = ruleset_fd, .handled = LANDLOCK_READ};
    return allow_each(&rules, own, COUNT_OF(own), err);
}

int rules_for_probe(struct err *err)
{
    AUTO_RULES rules = {.fd = -1};
    int rc = landlock_new(&rules, LANDLOCK_CLOSE_SCOPES | LANDLOCK_CLOSE_TCP, err);
    if (rc == 0)
        rc = landlock_allow(&rules, "/", LANDLOCK_READ | LANDLOCK_EXECUTE, err);
    if (rc == 0)
        rc = landlock_allow(&rules, "/dev/null", LANDLOCK_DEVICE, err);
    return rc < 0 ? rc : fd_take(&rules.fd);
}
