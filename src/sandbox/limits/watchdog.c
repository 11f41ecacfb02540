#include "sandbox/limits/watchdog.h"

#include "base/clock.h"
#include "base/fd.h"
#include "sandbox/limits/mappings.h"
#include "sandbox/syscalls.h"
#include "sandbox/walls.h"

#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define WAIT_MAX_MS 20
/* When cgroups hold everything, there is only their verdict to pass on. */
#define WAIT_RELAXED_MS 100
/* Faster than a few cores can touch new pages: the next look comes before the room is used up. */
#define BYTES_PER_MS (8 * MIB)
#define CPU_BURST_US 100000

struct census {
    uint64_t tasks;
    uint64_t cpu_us;
    uint64_t bytes;
    uint64_t largest_bytes;
    pid_t largest;
};

static uint64_t kib_field(const char *text, const char *key)
{
    const char *found = strstr(text, key);
    return found ? strtoull(found + strlen(key), NULL, 10) * KIB : 0;
}

/* Reads a file about a process's memory. Once its first thread has ended, only the others tell. */
static bool read_memory_file(int proc_fd, pid_t pid, const char *file, const char *key, char *text,
                             size_t size)
{
    char path[NAME_MAX + 32];
    snprintf(path, sizeof path, "%d/%s", pid, file);
    if (fd_read_text_at(proc_fd, path, text, size) > 0 && strstr(text, key))
        return true;
    snprintf(path, sizeof path, "%d/task", pid);
    AUTO_DIR tasks = fd_open_dir(proc_fd, path);
    for (struct dirent *task; tasks && (task = fd_next_entry(tasks));) {
        snprintf(path, sizeof path, "%s/%s", task->d_name, file);
        if (fd_read_text_at(dirfd(tasks), path, text, size) > 0 && strstr(text, key))
            return true;
    }
    return false;
}

/* Pages that only this run's processes hold. With `exact`, those that forks share count once, which
 * costs a walk of the page tables. Shared memory is counted where it is made, mapped or not. */
static uint64_t private_bytes(int proc_fd, pid_t pid, bool exact)
{
    char text[8192];
    if (!read_memory_file(proc_fd, pid, "status", "\nRssAnon:", text, sizeof text))
        return 0;
    uint64_t tables = kib_field(text, "\nVmPTE:");
    uint64_t pages = kib_field(text, "\nRssAnon:") + kib_field(text, "\nVmSwap:");
    if (exact && read_memory_file(proc_fd, pid, "smaps_rollup", "\nPss_Anon:", text, sizeof text))
        pages = kib_field(text, "\nPss_Anon:") + kib_field(text, "\nSwapPss:");
    return tables + pages;
}

static void count_memory(const struct watchdog *dog, bool exact, struct census *census)
{
    census->bytes = census->largest_bytes = 0;
    for (size_t i = 0; i < dog->members.count; i++) {
        uint64_t bytes = private_bytes(dog->tree->proc_fd, dog->members.pids[i], exact);
        census->bytes += bytes;
        if (bytes >= census->largest_bytes) {
            census->largest_bytes = bytes;
            census->largest = dog->members.pids[i];
        }
    }
}

static int measure_scratch(struct watchdog *dog, struct err *err)
{
    struct statvfs info = {0};
    if (dog->scratch_fd >= 0 && fstatvfs(dog->scratch_fd, &info) < 0)
        return err_sys(err, "measure the run's files in memory");
    dog->scratch_bytes = (info.f_blocks - info.f_bfree) * info.f_frsize;
    return 0;
}

/* With no broker to note their sizes, each mapping is charged the most that it can hold. */
static uint64_t rationed_bytes(const struct watchdog *dog)
{
    uint64_t limit = dog->box->settings.limits.memory_bytes;
    size_t count = limit == UNLIMITED ? 0 : mappings_count_shared(dog->tree, &dog->members);
    return count == SIZE_MAX ? limit : count * SYSCALLS_SMALL_MAPPING_BYTES;
}

static uint64_t shared_bytes(struct watchdog *dog)
{
    uint64_t bytes =
        dog->broker ? broker_shared_bytes(dog->broker, &dog->members) : rationed_bytes(dog);
    /* System V memory exists only in a namespace of the run's own, which we share. */
    struct shm_info segments;
    if (plan_traits(dog->box)->own_ipc && shmctl(0, SHM_INFO, (struct shmid_ds *)&segments) >= 0)
        bytes += (segments.shm_rss + segments.shm_swp) * (uint64_t)getpagesize();
    return bytes + dog->scratch_bytes;
}

static void wait_at_most(struct watchdog *dog, uint64_t ms)
{
    if (ms < (uint64_t)dog->wait_ms)
        dog->wait_ms = ms < WATCHDOG_SOON_MS ? WATCHDOG_SOON_MS : (int)ms;
}

static bool is_over_memory(struct watchdog *dog)
{
    uint64_t limit = dog->box->settings.limits.memory_bytes, shared = shared_bytes(dog);
    struct census census = {0};
    count_memory(dog, false, &census);
    bool one_is_over = census.largest_bytes + shared > limit;
    if (!one_is_over && census.bytes + shared > limit)
        count_memory(dog, true, &census);
    uint64_t bytes = census.bytes + shared;
    dog->largest = census.largest;
    wait_at_most(dog, bytes < limit ? (limit - bytes) / BYTES_PER_MS : 0);
    wait_at_most(dog, WAIT_MAX_MS);

    /* A child of vfork() shows its parent's pages as its own until it execs, so look twice. */
    dog->strikes = bytes > limit ? dog->strikes + 1 : 0;
    if (dog->strikes == 1 && !one_is_over)
        return false;
    dog->peak_bytes = bytes > dog->peak_bytes ? bytes : dog->peak_bytes;
    return bytes > limit;
}

/* Time leaves the total when a process ends unwaited for, so only increases are added up. */
static uint64_t cpu_since_last_look(struct watchdog *dog, uint64_t members_us)
{
    struct rusage reaped = {0};
    getrusage(RUSAGE_CHILDREN, &reaped);
    uint64_t seen = dog->counters[COUNTER_CPU] >= 0 ? cgroup_count(dog->counters, COUNTER_CPU)
                                                    : members_us + tree_time_us(reaped.ru_utime) +
                                                          tree_time_us(reaped.ru_stime);
    uint64_t spent = seen > dog->cpu_seen_us ? seen - dog->cpu_seen_us : 0;
    dog->cpu_seen_us = seen;
    dog->cpu_us += spent;
    return spent;
}

static bool needs_throttle(const struct plan_settings *settings)
{
    return !settings->cpu_cgroup && settings->limits.millicpus != UNLIMITED;
}

static void throttle(struct watchdog *dog, uint64_t spent_us)
{
    uint64_t millicpus = dog->box->settings.limits.millicpus, now = clock_us();
    dog->cpu_debt_us += (int64_t)spent_us - (int64_t)((now - dog->last_us) * millicpus / 1000);
    if (dog->cpu_debt_us < -CPU_BURST_US)
        dog->cpu_debt_us = -CPU_BURST_US;
    dog->last_us = now;
    bool over = dog->cpu_debt_us > 0;
    if (over || dog->paused)
        tree_signal(dog->tree, over ? SIGSTOP : SIGCONT);
    dog->paused = over;
    wait_at_most(dog, WAIT_MAX_MS);
}

static bool is_out_of_cpu_time(struct watchdog *dog)
{
    uint64_t limit_ms = dog->box->settings.limits.cpu_time_ms, used_ms = dog->cpu_us / 1000;
    if (limit_ms == UNLIMITED)
        return false;
    wait_at_most(dog, WAIT_MAX_MS);
    if (used_ms >= limit_ms && !dog->warned) {
        dog->warned = true;
        tree_signal(dog->tree, SIGXCPU);
    }
    return used_ms >= limit_ms + limit_ms / 2;
}

/* The kernel has killed a process. A session outlives that; a single run ends as a whole. */
static bool cgroup_has_killed(const struct watchdog *dog)
{
    return !dog->box->settings.persistent && cgroup_count(dog->counters, COUNTER_OOM) > 0;
}

static int list_members(struct watchdog *dog, struct err *err)
{
    tree_list(dog->tree, &dog->members);
    int rc = dog->members.error;
    return rc < 0 ? err_set(err, rc, "list the run's processes: %s", strerror(-rc)) : 0;
}

int watchdog_start(struct watchdog *dog, struct timespec began, struct err *err)
{
    dog->last_us = clock_us();
    dog->cpu_debt_us = -CPU_BURST_US;
    if (!walls_watch_disk(dog->box))
        return 0;
    const struct disk_notes *notes = dog->broker ? broker_disk_notes(dog->broker) : NULL;
    int rc = disk_meter_new(dog->box, dog->upper_fd, dog->tree, notes, began, &dog->disk, err);
    if (rc == 0)
        rc = list_members(dog, err);
    return rc < 0 ? rc : disk_meter_read(dog->disk, &dog->members, err);
}

int watchdog_finish(struct watchdog *dog, uint64_t cpu_us, struct err *err)
{
    if (!dog->disk)
        return OVERRUN_NONE;
    int rc = measure_scratch(dog, err);
    return rc < 0 ? rc : disk_meter_finish(dog->disk, cpu_us, dog->scratch_bytes, err);
}

int watchdog_look(struct watchdog *dog, struct err *err)
{
    const struct plan_settings *settings = &dog->box->settings;
    bool counts_tasks = !settings->pids_cgroup || dog->counters[COUNTER_CPU] < 0;
    dog->wait_ms = dog->disk || !settings->pids_cgroup ? WAIT_MAX_MS : WAIT_RELAXED_MS;
    int rc = counts_tasks || !settings->memory_cgroup || dog->disk ? list_members(dog, err) : 0;
    if (rc == 0 && (!settings->memory_cgroup || dog->disk))
        rc = measure_scratch(dog, err);
    if (rc < 0)
        return rc;

    struct census census = {0};
    for (size_t i = 0; counts_tasks && i < dog->members.count; i++) {
        struct tree_stat stat = tree_stat(dog->tree->proc_fd, dog->members.pids[i]);
        census.tasks += stat.threads;
        census.cpu_us += stat.cpu_us + stat.children_us;
    }
    dog->crowded = census.tasks >= settings->limits.processes;
    if (!settings->pids_cgroup && census.tasks > settings->limits.processes)
        return OVERRUN_PROCESSES;
    if (!settings->pids_cgroup && census.tasks > settings->limits.processes / 2)
        wait_at_most(dog, WAIT_MAX_MS / 4);
    if (settings->memory_cgroup ? cgroup_has_killed(dog) : is_over_memory(dog))
        return OVERRUN_MEMORY;

    uint64_t spent_us = cpu_since_last_look(dog, census.cpu_us);
    if (needs_throttle(settings))
        throttle(dog, spent_us);
    if (is_out_of_cpu_time(dog))
        return OVERRUN_CPU_TIME;
    return dog->disk ? disk_meter_check(dog->disk, &dog->members, dog->scratch_bytes, err)
                     : OVERRUN_NONE;
}
