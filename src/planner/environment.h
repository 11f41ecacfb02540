/* A run's variables. Nothing is inherited but what the policy names. */
#pragma once

#include "planner/layout.h"

/* Does the variable act as an interpreter or a library starts? A template needs those beforehand;
 * it never sees the rest, which may be secrets. */
bool environment_acts_at_start(const char *assignment);
/* Could it make an interpreter run code that the validator has not seen? */
bool environment_loads_code(const char *assignment);

/* What every process under this layout starts with. `own_dir` holds our files. */
void environment_base(const struct layout *layout, const struct policy *policy,
                      const struct interpreter *interpreter, const char *own_dir,
                      struct strlist *env);
/* Adds the policy's env_pass from `inherited`, or from our own environment if that is NULL. */
void environment_pass(const struct policy *policy, const struct strlist *inherited,
                      struct strlist *env);
/* Sets in `env` those of `more` that act at the start. */
void environment_add_early(struct strlist *env, const struct strlist *more);
void environment_add(struct strlist *env, const struct strlist *more);
/* Tells limits.memory to the runtimes that would size themselves by the host's. */
void environment_tell_memory(const struct limits *limits, struct strlist *env);
