/* Notices that host paths have changed since a sandbox was built from them. */
#pragma once

#include "base/strlist.h"

#include <stdint.h>

struct path_watch {
    struct strlist identities; /* replaced, made or removed */
    struct strlist contents;   /* that, or modified */
    uint64_t value;

    /* The rest is private. */
    int *fds; /* for each identity that has been taken; -1 if it is not held */
    size_t identities_taken;
    size_t contents_taken;
};

/* A stamp of the paths as they are now, which can be stored. It holds nothing. */
uint64_t path_watch_measure(const struct path_watch *watch);
/* Notes the paths that were added since the last call. File systems give a freed inode's number to
 * the next file, so each identity is held open. All watches together hold at most an eighth of the
 * descriptors that we may have; past that, a file is told from a later one by its time of birth. */
void path_watch_take(struct path_watch *watch);
/* Each adds a path and takes it. Call it before looking there, so that no change is missed. */
void path_watch_identity(struct path_watch *watch, const char *path);
void path_watch_content(struct path_watch *watch, const char *path);
/* Also false if it would take long to tell. */
bool path_watch_holds(const struct path_watch *watch);
void path_watch_free(struct path_watch *watch);
