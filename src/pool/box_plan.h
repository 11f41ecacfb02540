/* What one box adds to its layout's plan: a name, and folders of its own. */
#pragma once

#include "pool/provision.h"
#include "pool/zone.h"

/* As the run sees them. */
struct box_folders {
    char *workspace;
    char *home;
    char *temp;
    char *shared_memory;
    char *scripts;          /* for a script that need not lie in the workspace */
    char *packages;         /* NULL if it has none */
    struct strlist hidden;  /* names that are there, and can't be opened */
    struct strlist guarded; /* what the engine must not write either: the guarded and the hidden */
};

/* Without `work_dir`, the workspace is the box's own whatever the layout says. */
struct plan box_plan_make(struct zone *zone, const struct layout *layout, bool work_dir,
                          struct box_folders *folders);
/* Completes a plan whose layout's host folders need work. Fails as the provision did. */
int box_plan_provide(struct plan *plan, const struct provision *provision,
                     struct box_folders *folders, struct err *err);
void box_folders_free(struct box_folders *folders);
/* A pipe that the box can open again by a name such as /dev/stderr. `ends[ours]` does not block. */
int box_plan_make_pipe(const struct plan *plan, int ends[2], int ours);
