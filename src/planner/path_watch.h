/* Notices that host paths have changed since a sandbox was built from them. */
#pragma once

#include "base/strlist.h"

#include <stdint.h>

struct path_watch {
    struct strlist identities; /* replaced, made or removed */
    struct strlist contents;   /* that, or modified */
    uint64_t value;
};

uint64_t path_watch_measure(const struct path_watch *stamp);
void path_watch_take(struct path_watch *stamp);
bool path_watch_holds(const struct path_watch *stamp);
void path_watch_free(struct path_watch *stamp);
