/* Makes the kernel kill a run when its init dies, where no pid namespace would.
 *
 * A lifeline is a pair of sockets that only the init holds. When one end closes, the other raises
 * its signal, SIGKILL, in its owner, a process group. Children are born into their parent's group,
 * and the broker hears of each new one, so every process of the run has a lifeline, and none can
 * reach it. The kernel holds the owner itself and not its number, so no stranger is ever hit. */
#pragma once

#include "sandbox/tree.h"

/* With one for the group that `leader` leads. NULL, with errno set, on failure. */
struct lifelines *lifelines_new(const struct tree *tree, pid_t leader);
/* For the group that a process is about to lead. -ESRCH if the process is not the run's. */
int lifelines_add(struct lifelines *lifelines, pid_t leader);
