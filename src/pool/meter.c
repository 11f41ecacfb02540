#include "pool/meter.h"

#include "base/fd.h"
#include "sandbox/limits/amount.h"
#include "sandbox/process.h"
#include "sandbox/tree.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define THREADS_LOOKED_AT 128
/* In /proc/PID/clear_refs. */
#define RESET_PEAK "5"
#define PROCESSES_COUNTED 1024
/* With no cgroup, a smaller claim costs more to check than it is worth. */
#define TRUSTED_CLAIM_US 2000

struct meter {
    int counters[COUNTERS];
    int init_fd;
    int program_fd;
    pid_t init; /* as we see them; 0 until they are needed */
    pid_t program;
    bool ended;
    uint64_t idle_cpu_us;
    struct usage reported;
    struct usage charged;
    uint64_t seen_cpu_us; /* the most that its processes have added up to */

    enum { PEAK_UNTRIED, PEAK_RESETS, PEAK_STAYS } peak;
    uint64_t peak_before;
    pid_t child;
    int child_dir; /* its folder in /proc */
};

static int open_proc(void)
{
    return open("/proc", O_PATH | O_CLOEXEC);
}

static void find_pids(struct meter *meter)
{
    if (meter->program)
        return;
    AUTO_FD proc = open_proc();
    meter->init = process_pid(proc, meter->init_fd);
    meter->program = process_pid(proc, meter->program_fd);
}

static bool lacks_cgroup(const struct meter *meter)
{
    return meter->counters[COUNTER_CPU] < 0 || meter->counters[COUNTER_PEAK] < 0;
}

struct meter *meter_new(int fds[READY_FDS])
{
    struct meter *meter = mem_alloc(sizeof *meter);
    *meter = (struct meter){
        .init_fd = fds[READY_INIT], .program_fd = fds[READY_PROGRAM], .child_dir = -1};
    for (int i = 0; i < COUNTERS; i++)
        meter->counters[i] = fd_take(&fds[READY_COUNTERS + i]);
    if (lacks_cgroup(meter))
        find_pids(meter);
    return meter;
}

void meter_free(struct meter *meter)
{
    if (!meter)
        return;
    fd_close_each(meter->counters, COUNTERS);
    fd_close(&meter->child_dir);
    free(meter);
}

void meter_note_idle(struct meter *meter)
{
    meter->idle_cpu_us = meter->counters[COUNTER_CPU] >= 0
                             ? cgroup_count(meter->counters, COUNTER_CPU)
                             : meter->idle_cpu_us + meter_read(meter).cpu_us;
}

void meter_note_end(struct meter *meter, uint64_t cpu_us, uint64_t peak_bytes)
{
    meter->ended = true;
    meter->reported = (struct usage){cpu_us, peak_bytes};
}

/* The last number on a line of a status file, or 0. */
static uint64_t status_number(int dir_fd, const char *path, const char *key)
{
    char text[4096];
    char *line = fd_read_text_at(dir_fd, path, text, sizeof text) > 0 ? strstr(text, key) : NULL;
    if (!line)
        return 0;
    *strchrnul(line + 1, '\n') = '\0';
    const char *last = strrchr(line, '\t');
    return last ? strtoull(last, NULL, 10) : 0;
}

/* With that of the children that it has reaped. */
static uint64_t process_cpu_us(int proc_fd, pid_t pid)
{
    clockid_t clock;
    struct timespec spent = {0};
    if (clock_getcpuclockid(pid, &clock) == 0)
        clock_gettime(clock, &spent);
    return (uint64_t)spent.tv_sec * 1000000 + (uint64_t)spent.tv_nsec / 1000 +
           tree_stat(proc_fd, pid).children_us;
}

/* Until the first process has been reaped, and with no cgroup, only /proc can tell. */
static struct usage first_process_usage(pid_t pid)
{
    char path[32];
    AUTO_FD proc = open_proc();
    struct usage usage = {process_cpu_us(proc, pid)};
    snprintf(path, sizeof path, "%d/status", pid);
    usage.peak_bytes = status_number(proc, path, "\nVmHWM:") * KIB;
    return usage;
}

struct usage meter_read(const struct meter *meter)
{
    const int *counters = meter->counters;
    bool asks_proc = lacks_cgroup(meter) && meter->program && !meter->ended;
    struct usage usage = asks_proc ? first_process_usage(meter->program) : meter->reported;
    if (counters[COUNTER_CPU] >= 0)
        usage.cpu_us = cgroup_count(counters, COUNTER_CPU);
    if (counters[COUNTER_PEAK] >= 0)
        usage.peak_bytes = cgroup_count(counters, COUNTER_PEAK);
    usage.cpu_us -= usage.cpu_us < meter->idle_cpu_us ? usage.cpu_us : meter->idle_cpu_us;
    usage.oom_kills = cgroup_count(counters, COUNTER_OOM);
    usage.refused_forks = cgroup_count(counters, COUNTER_REFUSED);
    return usage;
}

/* A parent is read before its children, so one that is reaped meanwhile is never counted twice. */
static uint64_t living_cpu_us(const struct meter *meter)
{
    AUTO_FD proc = open_proc();
    struct tree tree = {.proc_fd = proc};
    uint64_t total = tree_stat(proc, meter->init).children_us;
    CLEANUP(tree_list_free) struct tree_list members = {0};
    tree_list_add(&members, meter->program);
    tree_add_children(&tree, meter->init, &members);
    for (size_t i = 0; i < members.count && i < PROCESSES_COUNTED; i++) {
        if (i > 0 && members.pids[i] == meter->program)
            continue;
        total += process_cpu_us(proc, members.pids[i]);
        tree_add_children(&tree, members.pids[i], &members);
    }
    return total;
}

static uint64_t uncharged_cpu_us(struct meter *meter)
{
    uint64_t total = meter_counts_all_cpu(meter)       ? cgroup_count(meter->counters, COUNTER_CPU)
                     : meter->ended || !meter->program ? meter->reported.cpu_us
                                                       : living_cpu_us(meter);
    meter->seen_cpu_us = amount_most(meter->seen_cpu_us, total);
    return amount_above(meter->seen_cpu_us, meter->idle_cpu_us + meter->charged.cpu_us);
}

struct usage meter_charge(struct meter *meter, struct usage claim)
{
    if (meter_counts_all_cpu(meter) || claim.cpu_us > TRUSTED_CLAIM_US)
        claim.cpu_us = amount_least(claim.cpu_us, uncharged_cpu_us(meter));
    meter->charged.cpu_us += claim.cpu_us;
    meter->charged.peak_bytes = amount_most(meter->charged.peak_bytes, claim.peak_bytes);
    return claim;
}

struct usage meter_charge_rest(struct meter *meter)
{
    uint64_t peak = amount_most(meter->charged.peak_bytes, meter_read(meter).peak_bytes);
    return meter_charge(meter, (struct usage){UNLIMITED, peak});
}

bool meter_counts_all_cpu(const struct meter *meter)
{
    return meter->counters[COUNTER_CPU] >= 0;
}

uint64_t meter_count_tasks(const struct meter *meter)
{
    return cgroup_count(meter->counters, COUNTER_TASKS);
}

static bool has_runnable_thread(int proc_fd, pid_t pid, unsigned *looked_at)
{
    char path[NAME_MAX + 16], text[128];
    snprintf(path, sizeof path, "%d/task", pid);
    AUTO_DIR tasks = fd_open_dir(proc_fd, path);
    for (struct dirent *task;
         tasks && (task = fd_next_entry(tasks)) && ++*looked_at < THREADS_LOOKED_AT;) {
        snprintf(path, sizeof path, "%s/stat", task->d_name);
        fd_read_text_at(dirfd(tasks), path, text, sizeof text);
        const char *after_name = strrchr(text, ')');
        if (after_name && strncmp(after_name, ") R", strlen(") R")) == 0)
            return true;
    }
    return false;
}

bool meter_is_runnable(struct meter *meter)
{
    find_pids(meter);
    if (meter->ended || !meter->program)
        return false;
    AUTO_FD proc = open_proc();
    struct tree tree = {.proc_fd = proc};
    CLEANUP(tree_list_free) struct tree_list members = {0};
    tree_list_add(&members, meter->program);
    tree_add_children(&tree, meter->init, &members);
    unsigned looked_at = 0;
    for (size_t i = 0; i < members.count && ++looked_at < THREADS_LOOKED_AT; i++) {
        if (i > 0 && members.pids[i] == meter->program)
            continue;
        if (has_runnable_thread(proc, members.pids[i], &looked_at))
            return true;
        if (looked_at < THREADS_LOOKED_AT)
            tree_add_children(&tree, members.pids[i], &members);
    }
    return false;
}

/* Cgroup v1 resets the count itself. From Linux 6.12, v2 does so for the descriptor that asks. */
static bool reset_cgroup_peak(struct meter *meter)
{
    int *counter = &meter->counters[COUNTER_PEAK];
    if (meter->peak == PEAK_UNTRIED) {
        char path[32];
        snprintf(path, sizeof path, "/proc/self/fd/%d", *counter);
        int writable = *counter < 0 ? -1 : open(path, O_RDWR | O_CLOEXEC);
        if (writable >= 0) {
            fd_close(counter);
            *counter = writable;
        }
    }
    if (meter->peak != PEAK_STAYS)
        meter->peak = write(*counter, "0", 1) == 1 ? PEAK_RESETS : PEAK_STAYS;
    return meter->peak == PEAK_RESETS;
}

pid_t meter_inner_pid(int proc_fd, pid_t pid)
{
    char path[32];
    snprintf(path, sizeof path, "%d/status", pid);
    return (pid_t)status_number(proc_fd, path, "\nNSpid:");
}

uint64_t meter_read_memory(struct meter *meter)
{
    find_pids(meter);
    AUTO_FD proc = open_proc();
    CLEANUP(tree_list_free) struct tree_list members = {0};
    struct tree tree = {.proc_fd = proc};
    if (!meter->ended && meter->program) {
        tree_list_add(&members, meter->program);
        tree_add_children(&tree, meter->init, &members);
    }
    uint64_t kib = 0;
    for (size_t i = 0; i < members.count && i < THREADS_LOOKED_AT; i++) {
        if (i > 0 && members.pids[i] == meter->program)
            continue;
        char path[32];
        snprintf(path, sizeof path, "%d/status", members.pids[i]);
        kib += status_number(proc, path, "\nRssAnon:");
        tree_add_children(&tree, members.pids[i], &members);
    }
    return kib * KIB;
}

pid_t meter_find_child(struct meter *meter, pid_t inner_pid)
{
    find_pids(meter);
    AUTO_FD proc = open_proc();
    CLEANUP(tree_list_free) struct tree_list children = {0};
    tree_add_children(&(struct tree){.proc_fd = proc}, meter->program, &children);
    /* The newest come last. */
    for (size_t i = children.count; i > 0 && children.count - i < THREADS_LOOKED_AT; i--)
        if (meter_inner_pid(proc, children.pids[i - 1]) == inner_pid)
            return children.pids[i - 1];
    return 0;
}

static int open_child(struct meter *meter, pid_t inner_pid)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d", meter_find_child(meter, inner_pid));
    return open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

void meter_follow(struct meter *meter, pid_t child)
{
    if (meter->peak == PEAK_RESETS || child == meter->child)
        return;
    fd_close(&meter->child_dir);
    meter->child = child;
    meter->child_dir = child ? open_child(meter, child) : -1;
}

void meter_begin_peak(struct meter *meter, pid_t followed)
{
    if (reset_cgroup_peak(meter))
        return;
    meter->peak_before = cgroup_count(meter->counters, COUNTER_PEAK);
    meter_follow(meter, followed);
    if (meter->child_dir >= 0)
        fd_write_text_at(meter->child_dir, "clear_refs", RESET_PEAK);
}

uint64_t meter_read_peak(const struct meter *meter)
{
    uint64_t peak = cgroup_count(meter->counters, COUNTER_PEAK);
    if (meter->peak == PEAK_RESETS || peak > meter->peak_before)
        return peak;
    return meter->child_dir < 0 ? 0 : status_number(meter->child_dir, "status", "\nVmHWM:") * KIB;
}
