/* What the kernel has counted of one box: by its cgroups where it has them, and otherwise by /proc.
 */
#pragma once

#include "sandbox/order.h"

struct meter;

/* Since the box was built. */
struct usage {
    uint64_t cpu_us;
    uint64_t peak_bytes;
    uint64_t oom_kills;
    uint64_t refused_forks;
};

/* Takes the counters from the descriptors of REPORT_READY, and borrows the pidfds. */
struct meter *meter_new(int fds[READY_FDS]);
/* Accepts NULL. */
void meter_free(struct meter *meter);

/* The CPU time so far was spent on getting ready, and does not count. */
void meter_note_idle(struct meter *meter);
/* What the init reported as the box ended. */
void meter_note_end(struct meter *meter, uint64_t cpu_us, uint64_t peak_bytes);

struct usage meter_read(const struct meter *meter);
/* For a session, whose steps and processes overlap and leave gaps. Takes up to `claim.cpu_us` of
 * the box's CPU time that nobody has taken yet, so that all that is taken adds up to what it used.
 */
struct usage meter_charge(struct meter *meter, struct usage claim);
/* Takes all the rest, and gives it with the highest peak that is known. */
struct usage meter_charge_rest(struct meter *meter);
/* Without a cgroup, CPU time is only the first process's, with the children that it has reaped. */
bool meter_counts_all_cpu(const struct meter *meter);
/* 0 if no cgroup counts them. */
uint64_t meter_count_tasks(const struct meter *meter);
/* What its first hundred or so processes hold now, in pages that no file backs. */
uint64_t meter_read_memory(struct meter *meter);
/* Is any of its first hundred or so threads running, or waiting for a processor? */
bool meter_is_runnable(struct meter *meter);

/* Between the pid that the host has for a process and the one that the box has. Each gives 0 if
 * there is none; the first finds only children of the box's first process. */
pid_t meter_find_child(struct meter *meter, pid_t inner_pid);
pid_t meter_inner_pid(int proc_fd, pid_t pid);

/* The peak of memory since a moment, for a session's step. Where no cgroup can tell, it is that of
 * the process followed: a child of the first process, by its pid inside the box, or 0 for none. */
void meter_begin_peak(struct meter *meter, pid_t followed);
/* For a process that has started since. */
void meter_follow(struct meter *meter, pid_t child);
uint64_t meter_read_peak(const struct meter *meter);
