/* The user's name and address for git, and nothing else of their configuration. */
#pragma once

#include "base/strlist.h"
#include "sandbox/plan.h"

/* Adds VIEW_GITCONFIG, with what git says of them in `work_dir`, which may be NULL. It is empty
 * where there is no git, or git does not know. */
void git_identity_add(struct plan *zone, const char *work_dir, const struct strlist *changeable);
