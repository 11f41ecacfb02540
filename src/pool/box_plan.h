/* What one box adds to its layout's plan: a name, and folders of its own. */
#pragma once

#include "pool/zone.h"

/* As the run sees them. */
struct box_folders {
    char *workspace;
    char *home;
    char *temp;
    char *shared_memory;
    char *packages; /* NULL if it has none */
};

struct plan box_plan_make(struct zone *zone, const struct layout *layout,
                          struct box_folders *folders);
void box_folders_free(struct box_folders *folders);
/* A pipe that the box can open again by a name such as /dev/stderr. `ends[ours]` does not block. */
int box_plan_make_pipe(const struct plan *plan, int ends[2], int ours);
