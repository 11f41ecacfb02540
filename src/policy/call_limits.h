/* The limits of one call, laid over a policy. */
#pragma once

#include "policy/policy.h"

/* Makes a sealed policy, which has a `basis`, from `base` and a map of the keys under `limits`.
 * -EINVAL names a wrong key or value, and -EPERM one that is above `ceiling`'s, unless that is
 * NULL.
 */
int call_limits_apply(struct policy *base, const json_t *limits, const struct policy *ceiling,
                      struct policy **out, struct err *err);
