/* What a script's text says about where its file has to be. A file in the workspace is in the way
 * of `ls`, `grep -r` and `git clone`, so it goes there only if the program could miss it. */
#pragma once

#include "base/strlist.h"
#include "planner/languages.h"

/* Could it, or a module that it loads, ask where it lies? In doubt, yes. */
bool script_needs_place(const struct language *language, struct bytes code);
/* Could it want the name main.EXT for a file of its own? */
bool script_needs_usual_name(const struct language *language, struct bytes code);
/* Might it, or a command with these arguments, run pip or `uv pip`? */
bool script_needs_packages(struct bytes code, const struct strlist *args);
