/* What the kernel keeps for a process, beside its memory, descriptors and threads. */
#pragma once

#include "guest/native/raw.h"

#include <sys/prctl.h>
#include <sys/time.h>

#define PROCESS_SIGNALS 64

struct process_state {
    struct raw_sigaction actions[PROCESS_SIGNALS];
    stack_t signal_stack;
    struct itimerval timers[ITIMER_PROF + 1];
    struct prctl_mm_map bounds; /* of the heap above all, which malloc() moves with brk() */
    uint64_t registers;
    long umask;
    char name[16];
};

/* With threads stopped, and before the fork, which has no timers. */
int process_state_note(struct process_state *state, struct err *err);
int process_state_restore(const struct process_state *state, struct err *err);
