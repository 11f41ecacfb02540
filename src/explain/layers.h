/* Says which layers really hold, and by what. */
#pragma once

#include "policy/policy.h"
#include "sandbox/host.h"
#include "sandbox/walls.h"

/* A result's `isolation`, for a box with these settings that has confirmed `walls`. `on_host`: it
 * writes host folders. */
json_t *layers_describe(const struct host *host, const struct plan_settings *settings,
                        wall_set walls, bool on_host, bool warm);
/* -ENOTSUP, naming the layer and its remedy, if one that the policy requires is not enforced. */
int layers_check(const json_t *isolation, const struct policy *policy, struct err *err);
/* What would make a layer that is not `enforced` so. */
const char *layers_remedy(enum layer layer);
