/* A script that lies in a workspace only while it runs, under a name that nothing else has. The
 * engine holds a lock on it meanwhile, by which any engine knows not to list it as a run's file. */
#pragma once

#include "base/lent_name.h"
#include "run/workspace.h"

struct lent_script;

/* Writes it beside where `name` would be, or at the top if that folder is missing or guarded. With
 * `hidden`, its name starts with a dot. Returns 0 or a negative errno. */
int lent_script_place(const struct workspace *workspace, const char *name, bool hidden,
                      struct bytes code, struct lent_script **out);
/* As the sandbox has it. */
const char *lent_script_path(const struct lent_script *script);
/* Removes the file. It needs nothing of the workspace, and accepts NULL. */
void lent_script_take_back(struct lent_script *script);

/* Is this path in a workspace some run's script, or was it one until it went? */
bool lent_script_is_at(const struct workspace *workspace, const char *path);
