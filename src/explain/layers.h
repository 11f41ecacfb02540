/* Says which layers really hold, and by what. */
#pragma once

#include "policy/policy.h"
#include "sandbox/host.h"
#include "sandbox/walls.h"

struct holding {
    enum layer_state state;
    const char *mechanism;
};

struct layers {
    enum level level;
    struct holding each[LAYER_COUNT];
};

/* For a box with these settings that has confirmed `walls`. `on_host`: it writes host folders. */
struct layers layers_of(const struct host *host, const struct plan_settings *settings,
                        wall_set walls, bool on_host);
/* A result's `isolation`. */
json_t *layers_describe(const struct layers *layers, bool warm);
/* -ENOTSUP, naming the layer and its remedy, if one that the policy requires is not enforced. */
int layers_check(const struct layers *layers, const struct policy *policy, struct err *err);
/* What would make a layer that is not `enforced` so. */
const char *layers_remedy(enum layer layer);
