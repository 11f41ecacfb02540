/* Home folders: the users', which no run gets by accident, and the lasting one of a policy's runs.
 */
#pragma once

#include "base/err.h"
#include "base/strlist.h"

/* Is the real path a user's home, or does it hold one? */
bool home_is_or_holds_one(const char *path);
/* Makes the policy's `home`, which may be NULL, unless it is there. Refuses a folder that the host
 * has a use of its own for. Adds its real path to `changeable`, from host_writes_gather(). */
int home_make(const char *home, struct strlist *changeable, struct err *err);
/* An O_PATH descriptor for it, by its real path. -EPERM if it is another user's, whose runs could
 * not change what we wrote there. */
int home_open_own(const char *real);
