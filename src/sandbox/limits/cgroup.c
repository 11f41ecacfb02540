#include "sandbox/limits/cgroup.h"

#include "base/fd.h"
#include "base/path.h"
#include "sandbox/process.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#define CPU_PERIOD_US 100000
/* Where the engine goes, so that its own v2 cgroup holds no process and can have controllers. */
#define ENGINE_LEAF "fumehood-engine"

static const char *const controller_names[CGROUP_CONTROLLERS] = {"memory", "pids", "cpu",
                                                                 "cpuacct"};

static const struct {
    enum controller controller;
    const char *file[2]; /* v1, v2 */
    const char *key;     /* where the file holds more than one number */
} counter_files[COUNTERS] = {
    [COUNTER_OOM] = {CGROUP_MEMORY, {"memory.oom_control", "memory.events"}, "oom_kill "},
    [COUNTER_PEAK] = {CGROUP_MEMORY, {"memory.max_usage_in_bytes", "memory.peak"}, ""},
    [COUNTER_REFUSED] = {CGROUP_PIDS, {"pids.events", "pids.events"}, "max "},
    [COUNTER_TASKS] = {CGROUP_PIDS, {"pids.current", "pids.current"}, ""},
    [COUNTER_CPU] = {CGROUP_CPU_USAGE, {"cpuacct.usage", "cpu.stat"}, "usage_usec "},
};

static bool has_word(const char *list, size_t list_len, const char *word)
{
    for (size_t at = 0, len; at < list_len; at += len + 1) {
        len = strcspn(list + at, " ,:\n");
        if (bytes_equal((struct bytes){list + at, len}, word))
            return true;
    }
    return false;
}

/* Our cgroup's path within one hierarchy; a NULL controller means v2. */
static char *own_path(const char *memberships, const char *controller)
{
    for (const char *line = memberships; (line = strchr(line, ':'));) {
        size_t list_len = strcspn(++line, ":");
        const char *path = line + list_len + (line[list_len] != '\0');
        size_t len = strcspn(path, "\n");
        if (controller ? has_word(line, list_len, controller) : list_len == 0)
            return mem_copy(path, len);
        line = path + len;
    }
    return NULL;
}

/* Our cgroup's folder, if we may make cgroups in it. */
static char *own_dir(const char *memberships, const char *mounts, const char *controller)
{
    AUTO_FREE char *path = own_path(memberships, controller);
    const char *type = controller ? " - cgroup " : " - cgroup2 ";
    for (const char *found = mounts; path && (found = strstr(found, type)); found++) {
        const char *line = found;
        while (line > mounts && line[-1] != '\n')
            line--;
        char root[512], point[512];
        if (sscanf(line, "%*s %*s %*s %511s %511s", root, point) != 2 || !path_within(path, root) ||
            (controller &&
             !has_word(found + strlen(type), strcspn(found + strlen(type), "\n"), controller)))
            continue;
        const char *below = path + strlen(root);
        AUTO_FREE char *dir = path_absolute(point, below + strspn(below, "/"));
        if (faccessat(AT_FDCWD, dir, W_OK, AT_EACCESS) == 0)
            return mem_take(&dir);
    }
    return NULL;
}

static bool lists(int dir, const char *file, const char *word)
{
    char text[256];
    return fd_read_text_at(dir, file, text, sizeof text) > 0 && has_word(text, strlen(text), word);
}

/* Has the cgroup's manager handed it over? Root can write to any, so there it takes a mark. */
static bool is_delegated(int dir)
{
    char mark;
    return geteuid() != 0 || fgetxattr(dir, "user.delegate", &mark, 1) == 1 ||
           fgetxattr(dir, "trusted.delegate", &mark, 1) == 1;
}

static bool holds_only_us(int dir)
{
    char procs[64], us[32];
    snprintf(us, sizeof us, "%d\n", getpid());
    return fd_read_text_at(dir, "cgroup.procs", procs, sizeof procs) > 0 && strcmp(procs, us) == 0;
}

static void take_over(int dir)
{
    if ((mkdirat(dir, ENGINE_LEAF, 0755) < 0 && errno != EEXIST) ||
        fd_write_text_at(dir, ENGINE_LEAF "/cgroup.procs", "0") < 0)
        return;
    for (int i = CGROUP_MEMORY; i <= CGROUP_CPU; i++) {
        AUTO_FREE char *change = mem_printf("+%s", controller_names[i]);
        fd_write_text_at(dir, "cgroup.subtree_control", change);
    }
}

static void set_dir(struct cgroup_home *home, int version, int controller, const char *path)
{
    if (!path || strlen(path) >= sizeof home->dirs[0])
        return;
    snprintf(home->dirs[controller], sizeof home->dirs[0], "%s", path);
    home->version = version;
}

static void find_v2(struct cgroup_home *home, const char *path)
{
    AUTO_FD dir = path ? open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (dir < 0 || !lists(dir, "cgroup.controllers", "memory"))
        return;
    if (!lists(dir, "cgroup.subtree_control", "memory") && is_delegated(dir) && holds_only_us(dir))
        take_over(dir);
    for (int i = CGROUP_MEMORY; i <= CGROUP_CPU; i++)
        if (lists(dir, "cgroup.subtree_control", controller_names[i]))
            set_dir(home, 2, i, path);
    if (home->version)
        set_dir(home, 2, CGROUP_CPU_USAGE, path);
}

void cgroup_find(struct cgroup_home *home)
{
    memset(home, 0, sizeof *home);
    AUTO_BUF memberships = buf_with_max(MIB);
    AUTO_BUF mounts = buf_with_max(16 * MIB);
    fd_read_file(AT_FDCWD, "/proc/self/cgroup", &memberships);
    fd_read_file(AT_FDCWD, "/proc/self/mountinfo", &mounts);

    AUTO_FREE char *unified = own_dir(buf_text(&memberships), buf_text(&mounts), NULL);
    /* We have looked before, and moved to the leaf then. */
    if (unified && strcmp(path_name(unified), ENGINE_LEAF) == 0)
        *strrchr(unified, '/') = '\0';
    find_v2(home, unified);
    for (int i = 0; home->version != 2 && i < CGROUP_CONTROLLERS; i++) {
        AUTO_FREE char *dir =
            own_dir(buf_text(&memberships), buf_text(&mounts), controller_names[i]);
        set_dir(home, 1, i, dir);
    }
}

static int write_number(int dir, const char *file, uint64_t value)
{
    char text[32];
    snprintf(text, sizeof text, "%" PRIu64, value);
    return fd_write_text_at(dir, file, text);
}

/* A kernel without swap accounting has no such file. */
static int unless_absent(int rc)
{
    return rc == -ENOENT ? 0 : rc;
}

static int limit_memory(int dir, int version, const struct plan_settings *settings)
{
    uint64_t bytes = settings->limits.memory_bytes;
    if (bytes == UNLIMITED)
        return 0;
    int rc = write_number(dir, version == 2 ? "memory.max" : "memory.limit_in_bytes", bytes);
    if (rc < 0)
        return rc;
    if (version == 2)
        return unless_absent(write_number(dir, "memory.swap.max", 0));
    rc = write_number(dir, "memory.memsw.limit_in_bytes", bytes);
    return rc == -ENOENT ? write_number(dir, "memory.swappiness", 0) : rc;
}

static int limit_pids(int dir, int version, const struct plan_settings *settings)
{
    (void)version;
    /* The kernel takes no number above its own ceiling on pids. */
    uint64_t count = settings->limits.processes;
    return count > 4 * MIB ? 0 : write_number(dir, "pids.max", count);
}

static int limit_cpu(int dir, int version, const struct plan_settings *settings)
{
    if (settings->limits.millicpus == UNLIMITED)
        return 0;
    uint64_t quota = settings->limits.millicpus * (CPU_PERIOD_US / 1000);
    quota = quota < 1000 ? 1000 : quota; /* the kernel's least */
    if (version == 2)
        return write_number(dir, "cpu.max", quota);
    /* v1 refuses a quota above the parent's, which then is the tighter one anyway. */
    int rc = write_number(dir, "cpu.cfs_quota_us", quota);
    return rc == -EINVAL ? 0 : rc;
}

static int (*const limiters[CGROUP_CONTROLLERS])(int, int, const struct plan_settings *) = {
    limit_memory,
    limit_pids,
    limit_cpu,
};

/* Controllers may share a hierarchy; the first of them makes, joins and removes the folder. */
static bool is_first(const struct cgroup_home *home, int controller)
{
    for (int i = 0; i < controller; i++)
        if (strcmp(home->dirs[i], home->dirs[controller]) == 0)
            return false;
    return home->dirs[controller][0] != '\0';
}

static int open_counters(int dir, int version, int controller, int counters[COUNTERS])
{
    for (int i = 0; i < COUNTERS; i++) {
        if ((int)counter_files[i].controller != controller)
            continue;
        counters[i] = openat(dir, counter_files[i].file[version - 1], O_RDONLY | O_CLOEXEC);
        if (counters[i] < 0 && !(i == COUNTER_PEAK && errno == ENOENT)) /* since Linux 5.19 */
            return -errno;
    }
    return 0;
}

int cgroup_make(const struct cgroup_home *home, const char *name,
                const struct plan_settings *settings, int join[CGROUP_CONTROLLERS],
                int counters[COUNTERS], struct err *err)
{
    for (int i = 0; i < CGROUP_CONTROLLERS; i++) {
        if (!home->dirs[i][0])
            continue;
        AUTO_FREE char *path = mem_printf("%s/%s", home->dirs[i], name);
        bool first = is_first(home, i);
        if (first && mkdir(path, 0755) < 0)
            return err_sys(err, "make the cgroup %s", path);
        AUTO_FD dir = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
        /* v1's "tasks" moves one thread, and so needs no lock on every process of the host. */
        const char *members = home->version == 2 ? "cgroup.procs" : "tasks";
        if (dir < 0 || (first && (join[i] = openat(dir, members, O_WRONLY | O_CLOEXEC)) < 0))
            return err_sys(err, "open the cgroup %s", path);
        int rc = limiters[i] ? limiters[i](dir, home->version, settings) : 0;
        if (rc == 0)
            rc = open_counters(dir, home->version, i, counters);
        if (rc < 0)
            return err_set(err, rc, "set up the %s cgroup: %s", controller_names[i], strerror(-rc));
    }
    return 0;
}

int cgroup_join(const int join[CGROUP_CONTROLLERS], struct err *err)
{
    for (int i = 0; i < CGROUP_CONTROLLERS; i++)
        if (join[i] >= 0 && write(join[i], "0", 1) < 0)
            return err_sys(err, "join the %s cgroup", controller_names[i]);
    return 0;
}

int cgroup_remove(const struct cgroup_home *home, const char *name)
{
    int rc = 0;
    for (int i = 0; i < CGROUP_CONTROLLERS; i++) {
        AUTO_FREE char *path = mem_printf("%s/%s", home->dirs[i], name);
        if (is_first(home, i) && rmdir(path) < 0 && errno != ENOENT)
            rc = -errno;
    }
    return rc;
}

/* Is the process in a cgroup of that name, in any hierarchy? */
static bool is_in(pid_t pid, const char *name)
{
    AUTO_FREE char *path = mem_printf("/proc/%d/cgroup", pid);
    AUTO_FREE char *ending = mem_printf("/%s\n", name);
    AUTO_BUF memberships = buf_with_max(MIB);
    return fd_read_file(AT_FDCWD, path, &memberships) == 0 &&
           strstr(buf_text(&memberships), ending);
}

void cgroup_kill(int parent, const char *name)
{
    AUTO_FD dir = openat(parent, name, O_PATH | O_DIRECTORY | O_CLOEXEC);
    AUTO_BUF members = buf_with_max(32 * MIB);
    /* Where this is the controller, nothing can stay ahead of us by forking. */
    write_number(dir, "pids.max", 0);
    fd_read_file(dir, "cgroup.procs", &members);
    char *end;
    for (const char *at = buf_text(&members); *at; at = end + strspn(end, "\n")) {
        pid_t pid = (pid_t)strtol(at, &end, 10);
        if (end == at)
            return;
        /* Opened before the check, so that a later owner of the pid can't get the signal. */
        AUTO_FD process = process_open(pid);
        if (process >= 0 && is_in(pid, name))
            process_signal(process, SIGKILL);
    }
}

int cgroup_reset_counts(const struct cgroup_home *home, const char *name)
{
    static const enum counter resettable[] = {COUNTER_PEAK, COUNTER_CPU};
    int rc = home->version == 1 ? 0 : -ENOTSUP;
    for (size_t i = 0; rc == 0 && i < COUNT_OF(resettable); i++) {
        const char *dir = home->dirs[counter_files[resettable[i]].controller];
        AUTO_FREE char *path =
            mem_printf("%s/%s/%s", dir, name, counter_files[resettable[i]].file[0]);
        rc = dir[0] ? fd_write_text_at(AT_FDCWD, path, "0") : 0;
    }
    return rc;
}

static bool read_count(const int counters[COUNTERS], enum counter counter, uint64_t *count)
{
    char text[512];
    if (counters[counter] < 0 || fd_read_text(counters[counter], text, sizeof text) <= 0)
        return false;
    const char *key = counter_files[counter].key;
    const char *found = strstr(text, key);
    if (found)
        *count = strtoull(found + strlen(key), NULL, 10);
    else if (counter == COUNTER_CPU) /* v1 gives bare nanoseconds */
        *count = strtoull(text, NULL, 10) / 1000;
    return found || counter == COUNTER_CPU;
}

uint64_t cgroup_count(const int counters[COUNTERS], enum counter counter)
{
    uint64_t count = 0;
    return read_count(counters, counter, &count) ? count : 0;
}

bool cgroup_count_is_zero(const int counters[COUNTERS], enum counter counter)
{
    uint64_t count = 0;
    return read_count(counters, counter, &count) && count == 0;
}
