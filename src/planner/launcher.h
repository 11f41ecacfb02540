/* Finds the program that starts Python, among those that no run can have put there. */
#pragma once

#include "base/buf.h"
#include "base/err.h"
#include "base/strlist.h"

/* `python` is as for interpreter_find(). The caller frees `*out`. -ENOENT if there is none, -EPERM
 * if what is in `changeable` decides the search. */
int launcher_locate(const char *python, const struct strlist *changeable, char **out,
                    struct err *err);
/* If it is a script, such as a version manager's shim: adds to `env` what it needs to choose an
 * interpreter, and to `key` the files that it chooses by. -EPERM if a run could have made it choose
 * any program, and then it must not be started. */
int launcher_prepare(const char *launcher, const struct strlist *changeable, struct strlist *env,
                     struct buf *key, struct err *err);
/* Our PATH, without the folders that a run could have put a program in. The caller frees it. */
char *launcher_safe_path(const struct strlist *changeable);
