/* A walk, in bounded memory, through a tree that hostile code may be changing. It follows no link.
 * Names come in order, unless the open folders hold more than TREE_WALK_SORTED of them. Failures
 * are negative errnos. */
#pragma once

#include "base/mem.h"

#include <stdbool.h>
#include <sys/stat.h>

#define TREE_WALK_SORTED 16384
#define TREE_WALK_DEPTH_MAX 128

#define AUTO_TREE_WALK CLEANUP(tree_walk_drop) struct tree_walk *

struct tree_walk;

/* Valid until the next call of tree_walk_next(). */
struct tree_entry {
    int folder; /* the one that holds it */
    const char *name;
    const char *path;
    const char *below_top; /* the end of `path`; "" for the top */
    unsigned depth;        /* 0 for the top */
    bool leaving;          /* a folder again, after all that is in it; it has no `info` */
    struct statx info;
};

/* `path` is plain, or ".", and names the top. Takes over `folder`, which holds that. */
struct tree_walk *tree_walk_new(int folder, const char *path);
/* Frees and clears it, or does nothing. */
void tree_walk_drop(struct tree_walk **walk);

/* Returns 1, or 0 at the end. The top comes first; any other name that is gone is passed over.
 * After a failure, `path` says where it was, and the walk can go on. */
int tree_walk_next(struct tree_walk *walk, struct tree_entry *entry);
/* Has the walk go into the folder that it just gave. Returns a borrowed descriptor of that. */
int tree_walk_enter(struct tree_walk *walk);
