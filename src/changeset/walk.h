/* The path of a walk down a tree, which bounds its depth. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <string.h>

#define WALK_DEPTH_MAX 128

/* A zeroed one is at the top, whose path is "". */
struct walk {
    char path[PATH_MAX];
    size_t len;
};

/* Is there room for whatever this folder holds? */
static inline bool walk_can_enter(const char *path)
{
    size_t depth = 1, len = 0;
    for (; path[len]; len++)
        depth += path[len] == '/';
    return depth < WALK_DEPTH_MAX && len + NAME_MAX + 2 < PATH_MAX;
}

/* Goes to `name`, in the folder whose path had that length. */
static inline void walk_to(struct walk *walk, size_t folder_len, const char *name)
{
    char *end = walk->path + folder_len;
    if (folder_len)
        *end++ = '/';
    end = mempcpy(end, name, strnlen(name, NAME_MAX));
    *end = '\0';
    walk->len = (size_t)(end - walk->path);
}
