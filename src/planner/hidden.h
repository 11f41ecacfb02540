/* Finds what filesystem.hide names. Runs may have written these folders, so no link is followed. */
#pragma once

#include "planner/host_folders.h"

#include <stdatomic.h>

/* Adds the real path of each match in the searched folders, of what a matching link leads to there,
 * and of each folder that can't be searched. It blocks, and fails rather than miss one. */
int hidden_find(const struct host_folders *folders, const atomic_bool *is_unwanted,
                struct strlist *found, struct err *err);
/* The pattern that matches `path` alone, which lies in `top`. The caller frees it. */
char *hidden_pattern_of(const char *path, const char *top);
