/* Patterns as gitignore(5) describes them. They may be hostile: a match takes polynomial time.
 * Paths are plain and relative to the top of the tree, whose own name is "". */
#pragma once

#include "base/buf.h"
#include "base/strlist.h"

/* A zeroed one has no rules. Later rules win, so add a folder's after its parent's. */
struct gitignore {
    struct gitignore_rule *rules;
    size_t count;
};

#define AUTO_GITIGNORE CLEANUP(gitignore_free) struct gitignore

void gitignore_free(struct gitignore *ignore);
/* Adds the lines of a .gitignore that lies in `folder`. */
void gitignore_add(struct gitignore *ignore, const char *folder, struct bytes lines);
/* Adds patterns that count from the top. Each is one rule, even with a newline in it. */
void gitignore_add_all(struct gitignore *ignore, const struct strlist *patterns);
/* Keeps the first `count` rules, as a walk does when it leaves a folder. */
void gitignore_truncate(struct gitignore *ignore, size_t count);

/* Looks at the path alone, for a walk that enters no folder that matches. */
bool gitignore_matches(const struct gitignore *ignore, const char *path, bool is_folder);
/* Does it match, or a folder above it? */
bool gitignore_covers(const struct gitignore *ignore, const char *path, bool is_folder);
