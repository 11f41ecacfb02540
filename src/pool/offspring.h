/* The processes that one process of a box starts from a certain moment on, with theirs, as the
 * host's /proc shows them. This only looks: it is for someone inside the box to signal them. */
#pragma once

#include "pool/meter.h"

#define OFFSPRING_MAX 512

struct offspring;

/* `parent` is a child of the box's first process, by its pid inside the box. */
struct offspring *offspring_new(struct meter *meter, pid_t parent);
/* Accepts NULL. */
void offspring_free(struct offspring *offspring);

/* The children that it has now do not count. */
void offspring_begin(struct offspring *offspring);
/* Those that are alive, parents first, by their pids inside the box. One that an earlier call found
 * counts even if its parent has ended since. Returns how many there are. */
size_t offspring_find(struct offspring *offspring, pid_t pids[OFFSPRING_MAX]);
