/* What runs can change on the host, and which paths depend on that. */
#pragma once

#include "policy/policy.h"

/* Adds, without links, each path that runs under this policy or the one it tightens can write. */
void host_writes_gather(const struct policy *policy, struct strlist *changeable);
/* Does one of `tops` hold `path`, or anything that decides where it leads? */
bool host_writes_decides(const struct strlist *tops, const char *path);
