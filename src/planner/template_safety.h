/* Where a template would load code from. It has fewer walls than a run, and its forks share what it
 * loads, so that must be nowhere that a run can have written, under this policy or any other. */
#pragma once

#include "planner/layout.h"

/* A path that a template would search and could read, though it is no part of the interpreter's
 * installation; or NULL. `variables` are the caller's that act at start-up. The caller frees it. */
char *template_safety_find_foreign(const struct layout *layout,
                                   const struct interpreter *interpreter,
                                   const struct strlist *variables);
