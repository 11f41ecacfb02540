/* Finds what filesystem.hide names. Runs may have written these folders, so no link is followed. */
#pragma once

#include "base/err.h"
#include "base/strlist.h"

/* Adds the real path of each match in the folders `tops`, of what a matching link leads to there,
 * and of each folder that can't be searched. It blocks, and fails rather than miss one. */
int hidden_find(const struct strlist *patterns, const struct strlist *tops, struct strlist *found,
                struct err *err);
/* The pattern that matches `path` alone, which lies in `top`. The caller frees it. */
char *hidden_pattern_of(const char *path, const char *top);
