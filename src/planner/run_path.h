/* A run's PATH. */
#pragma once

#include "planner/interpreter.h"

/* The folders of another language's `program` and of the interpreter (either may be NULL), those of
 * its toolchains, and the system's. Last come those of our own PATH that `read` grants, or grants a
 * program in, and that are not `changeable`. The caller frees it. */
char *run_path_make(const char *program, const struct interpreter *interpreter,
                    const struct strlist *tools, const struct strlist *read,
                    const struct strlist *changeable);
/* Does every run search this folder? */
bool run_path_is_system(const char *folder);
