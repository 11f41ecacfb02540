/* A zone's cgroups. On v1 a box needs up to four, and making and removing them is a tenth of what
 * it costs, so those that a run left as good as new serve the next. On v2 each is new. */
#pragma once

#include "sandbox/limits/cgroup.h"

struct cgroup_stock {
    struct cgroup_home home;
    struct cgroup_set *sets;
};

/* As cgroup_make(). */
int cgroup_stock_take(struct cgroup_stock *stock, const char *box,
                      const struct plan_settings *settings, int join[CGROUP_CONTROLLERS],
                      int counters[COUNTERS], struct err *err);
void cgroup_stock_give_back(struct cgroup_stock *stock, const char *box);
/* Removes those that are not wanted. Returns false while some still hold dying processes. */
bool cgroup_stock_tidy(struct cgroup_stock *stock);
