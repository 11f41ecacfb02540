#include "service/capacity.h"

#include "base/fd.h"

#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <string.h>
#include <sys/resource.h>

#define CGROUPS "/sys/fs/cgroup"
#define DESCRIPTORS_LOOKED_AT 4096

/* In processors; 0 if this cgroup sets none. Version 2 has both numbers in one file. */
static unsigned read_quota(const char *folder)
{
    char text[64], *rest;
    AUTO_FD dir = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (fd_read_text_at(dir, "cpu.max", text, sizeof text) <= 0 &&
        fd_read_text_at(dir, "cpu.cfs_quota_us", text, sizeof text) <= 0)
        return 0;
    long long quota = strtoll(text, &rest, 10), period = strtoll(rest, NULL, 10);
    if (!period && fd_read_text_at(dir, "cpu.cfs_period_us", text, sizeof text) > 0)
        period = strtoll(text, NULL, 10);
    return quota > 0 && period > 0 ? (unsigned)((quota + period - 1) / period) : 0;
}

/* 0 if this cgroup sets none. */
static unsigned read_task_limit(const char *folder)
{
    char text[64];
    AUTO_FD dir = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    return fd_read_text_at(dir, "pids.max", text, sizeof text) > 0
               ? (unsigned)strtoul(text, NULL, 10)
               : 0;
}

/* A container may see only its own cgroup, at the top: going up finds that too. */
static unsigned within_folders(unsigned amount, const char *top, const char *path,
                               unsigned (*read_limit)(const char *folder))
{
    AUTO_FREE char *folder = mem_printf("%s%s/", top, path);
    for (char *slash; (slash = strrchr(folder + strlen(top), '/'));) {
        *slash = '\0';
        unsigned limit = read_limit(folder);
        if (limit && limit < amount)
            amount = limit;
    }
    return amount;
}

static unsigned within_cgroups(unsigned amount, const char *controller,
                               unsigned (*read_limit)(const char *folder))
{
    AUTO_FREE char *top = mem_printf(CGROUPS "/%s", controller);
    AUTO_BUF memberships = buf_with_max(MIB);
    fd_read_file(AT_FDCWD, "/proc/self/cgroup", &memberships);
    for (char *rest = memberships.data, *line; (line = strsep(&rest, "\n"));) {
        strsep(&line, ":");
        char *controllers = strsep(&line, ":");
        if (line && !*controllers)
            amount = within_folders(amount, CGROUPS, line, read_limit);
        else if (line && strcmp(strsep(&controllers, ","), controller) == 0)
            amount = within_folders(amount, top, line, read_limit);
    }
    return amount;
}

unsigned capacity_processors(void)
{
    cpu_set_t set;
    unsigned processors =
        sched_getaffinity(0, sizeof set, &set) == 0 ? (unsigned)CPU_COUNT(&set) : CPU_SETSIZE;
    return within_cgroups(processors, "cpu", read_quota);
}

unsigned capacity_tasks(void)
{
    return within_cgroups(UINT_MAX, "pids", read_task_limit);
}

/* The kernel gives out the lowest number, so the free ones are mostly at the top. Listing /proc
 * would itself take a descriptor, and time for each that is open. */
unsigned capacity_descriptors(unsigned enough)
{
    struct rlimit limit = {INT_MAX};
    getrlimit(RLIMIT_NOFILE, &limit);
    int top = limit.rlim_cur < INT_MAX ? (int)limit.rlim_cur : INT_MAX;
    unsigned found = 0;
    for (int fd = top - 1; fd >= 0 && top - fd <= DESCRIPTORS_LOOKED_AT && found < enough; fd--)
        found += fcntl(fd, F_GETFD) < 0;
    return found;
}
