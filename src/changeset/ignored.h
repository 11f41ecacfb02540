/* Which changes git would ignore. */
#pragma once

#include "changeset/pending.h"

/* Sets `is_ignored`, by the folder's .gitignore files as the run left them, and by its
 * .git/info/exclude. What the host's repository tracks is not ignored. */
void ignored_mark(const struct kept_set *set, struct pending *pending);
