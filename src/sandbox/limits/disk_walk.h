/* Adds up the space that a folder takes, a little at a time, so that a large one never holds up the
 * init's other duties. */
#pragma once

#include <dirent.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

#define DISK_WALK_DEPTH_MAX 128

struct disk_tally {
    uint64_t bytes;
    uint64_t old_bytes;     /* in what was there before the run */
    uint64_t touched_bytes; /* of those, in what has changed since */
    uint64_t entries;
    bool blind; /* some of it could not be seen */
};

struct disk_walk {
    struct timespec began;
    struct stat skipped; /* a folder that is counted elsewhere */
    DIR *open[DISK_WALK_DEPTH_MAX];
    int depth;
};

void disk_walk_enter(struct disk_walk *walk, int fd, struct disk_tally *tally);
/* Returns true once it has seen everything, and false if the time ran out first. */
bool disk_walk_continue(struct disk_walk *walk, struct disk_tally *tally, uint64_t until_us);
void disk_walk_abandon(struct disk_walk *walk);
