/* Finds the program that starts Python, among those that no run can have put there. */
#pragma once

#include "base/err.h"
#include "base/strlist.h"

/* `python` is as for interpreter_find(). The caller frees `*out`. -ENOENT if there is none, -EPERM
 * if what is in `changeable` decides the search. */
int launcher_locate(const char *python, const struct strlist *changeable, char **out,
                    struct err *err);
/* Our PATH without the folders that runs can change, for a launcher that is a script. The caller
 * frees it. */
char *launcher_search_path(const struct strlist *changeable);
