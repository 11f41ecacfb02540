#include "planner/host_writes.h"

#include "base/path.h"
#include "planner/path_trace.h"

#include <string.h>

static void add_real(struct strlist *changeable, const char *path)
{
    AUTO_FREE char *real = realpath(path, NULL);
    /* A root that can't be listed counts whole. */
    if (!real || strcmp(real, "/") != 0 || path_trace_root(changeable) < 0)
        strlist_add(changeable, real ? real : path);
}

void host_writes_gather(const struct policy *policy, struct strlist *changeable)
{
    for (size_t i = 0; i < policy->write.count; i++)
        add_real(changeable, policy->write.items[i]);
    for (size_t i = 0; i < policy->given_up.count; i++)
        add_real(changeable, policy->given_up.items[i]);
    if (policy->home)
        add_real(changeable, policy->home);
    if (policy->work_dir)
        add_real(changeable, policy->work_dir);
}

bool host_writes_decides(const struct strlist *tops, const char *path)
{
    AUTO_STRLIST stops = {0};
    if (tops->count)
        path_trace_stops(path, &stops);
    for (size_t i = 0; i < stops.count; i++)
        if (path_holder(tops, stops.items[i]))
            return true;
    return false;
}
