/* What the kernel has counted of a sandbox. */
#include "pool/box.h"

#include "base/fd.h"
#include "sandbox/process.h"
#include "sandbox/tree.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/statvfs.h>

bool sandbox_kill_if_alone(struct sandbox *sandbox)
{
    /* A process with SIGKILL pending can't finish a fork, so the count can only fall from here.
     * The one that is left must be it, not another that has outlived it. */
    const int *counters = &sandbox->fds[READY_COUNTERS];
    return counters[COUNTER_TASKS] >= 0 &&
           process_signal(sandbox->fds[READY_PROGRAM], SIGKILL) == 0 &&
           cgroup_count(counters, COUNTER_TASKS) == 1 &&
           process_signal(sandbox->fds[READY_PROGRAM], 0) == 0;
}

/* Until the first process has been reaped, and with no cgroup, only /proc can tell. */
static struct usage first_process_usage(pid_t pid)
{
    struct usage usage = {0};
    char path[32], text[4096];
    clockid_t clock;
    struct timespec spent;
    if (clock_getcpuclockid(pid, &clock) == 0 && clock_gettime(clock, &spent) == 0)
        usage.cpu_us = (uint64_t)spent.tv_sec * 1000000 + (uint64_t)spent.tv_nsec / 1000;
    AUTO_FD proc = open("/proc", O_PATH | O_CLOEXEC);
    usage.cpu_us += tree_stat(proc, pid).children_us;
    snprintf(path, sizeof path, "%d/status", pid);
    const char *peak =
        fd_read_text_at(proc, path, text, sizeof text) > 0 ? strstr(text, "\nVmHWM:") : NULL;
    usage.peak_bytes = peak ? strtoull(peak + strlen("\nVmHWM:"), NULL, 10) * KIB : 0;
    return usage;
}

struct usage sandbox_usage(const struct sandbox *sandbox)
{
    const int *counters = &sandbox->fds[READY_COUNTERS];
    struct usage usage = sandbox->program && !sandbox->ended ? first_process_usage(sandbox->program)
                                                             : sandbox->reported;
    if (counters[COUNTER_CPU] >= 0)
        usage.cpu_us = cgroup_count(counters, COUNTER_CPU);
    if (counters[COUNTER_PEAK] >= 0)
        usage.peak_bytes = cgroup_count(counters, COUNTER_PEAK);
    usage.cpu_us -= usage.cpu_us < sandbox->idle_cpu_us ? usage.cpu_us : sandbox->idle_cpu_us;
    usage.oom_kills = cgroup_count(counters, COUNTER_OOM);
    usage.refused_forks = cgroup_count(counters, COUNTER_REFUSED);
    return usage;
}

bool sandbox_is_full(const struct sandbox *sandbox)
{
    struct statvfs info;
    return sandbox->fds[READY_SCRATCH] >= 0 && fstatvfs(sandbox->fds[READY_SCRATCH], &info) == 0 &&
           info.f_blocks && (!info.f_bfree || !info.f_ffree);
}
