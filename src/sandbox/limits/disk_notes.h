/* What the calls of SYSCALLS_NOTE have told of a run's use of the disk. Only their registers are
 * read, which no other thread can change. */
#pragma once

#include <linux/seccomp.h>
#include <stdbool.h>
#include <stdint.h>

/* What a name costs, so that empty files are not free. */
#define DISK_ENTRY_BYTES 512
/* The most that a new name takes: a folder's first block, and its entry in another. */
#define DISK_NAME_BYTES (4096 + DISK_ENTRY_BYTES)

struct disk_notes {
    uint64_t bytes; /* asked for, in all; may be UNLIMITED */
    uint64_t links;
    bool may_not_wait; /* a child's count may be dropped with the child */
};

/* Returns false if the call is none of those. */
bool disk_notes_take(struct disk_notes *notes, const struct seccomp_data *call);
