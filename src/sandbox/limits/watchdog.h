/* Holds a run to the limits that no cgroup holds, by looking at it every few milliseconds. It lives
 * in the run's init, which the run can't signal. */
#pragma once

#include "sandbox/broker/broker.h"
#include "sandbox/limits/disk_meter.h"

/* The shortest time between two looks. */
#define WATCHDOG_SOON_MS 2

struct watchdog {
    const struct plan *box;
    const struct tree *tree;
    struct broker *broker; /* may be NULL */
    const int *counters;
    int scratch_fd;
    int upper_fd; /* of its overlay, or -1 */

    struct disk_meter *disk;
    struct tree_list members;
    uint64_t scratch_bytes;
    uint64_t last_us;
    uint64_t cpu_seen_us;
    uint64_t cpu_us;
    int64_t cpu_debt_us;
    unsigned strikes;
    bool paused;
    bool warned;

    /* What the last look found. */
    uint64_t peak_bytes;
    pid_t largest;
    bool crowded;
    int wait_ms; /* until the next one */
};

/* After an error from any of these, the run is unwatched, and must end. */
int watchdog_start(struct watchdog *dog, struct timespec began, struct err *err);
/* Pauses a run that is over its share of CPU, and sends SIGXCPU to one that is out of CPU time.
 * Returns the enum overrun that the run must be killed for. */
int watchdog_look(struct watchdog *dog, struct err *err);
/* Once the run has ended, having used `cpu_us`: the enum overrun that came too late for a look. */
int watchdog_finish(struct watchdog *dog, uint64_t cpu_us, struct err *err);
