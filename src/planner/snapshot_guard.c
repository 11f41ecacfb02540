#include "planner/snapshot_guard.h"

#include "base/path.h"
#include "planner/host_writes.h"
#include "policy/policy.h"

#include <unistd.h>

/* Without links, even if its last parts are yet to be made. */
static char *real_path_of(const char *path)
{
    char *real = realpath(path, NULL);
    if (real)
        return real;
    AUTO_FREE char *parent = path_parent(path);
    AUTO_FREE char *above = real_path_of(parent);
    return path_absolute(above, path_name(path));
}

static const char *first_within(const struct strlist *paths, const char *folder)
{
    for (size_t i = 0; i < paths->count; i++)
        if (path_within(paths->items[i], folder))
            return paths->items[i];
    return NULL;
}

int snapshot_guard_add(const struct guards_order *order, char **exposed, struct err *err)
{
    if (!order->policy->snapshots.dir && !order->view->granted.count && !order->changeable->count &&
        !order->work_dir)
        return 0;
    AUTO_FREE char *given = policy_snapshots_dir(order->policy);
    AUTO_FREE char *real = real_path_of(given);
    AUTO_STRLIST granted = {0};
    strlist_add_all(&granted, order->list->writable);
    strlist_add_all(&granted, &order->view->granted);
    if (order->work_dir)
        strlist_add(&granted, order->work_dir);
    const char *inner = first_within(&granted, real), *holder = path_holder(&granted, real);
    if (!inner && !holder && !view_shows(order->view, real) &&
        !host_writes_decides(order->changeable, given))
        return 0;
    if (inner || order->policy->snapshots.dir)
        return err_refuse(err, ERR_INVALID,
                          "snapshots.dir: a run could reach %s; keep it apart from every folder "
                          "that runs can read or write",
                          real);
    path_watch_identity(order->list->watch, real);
    bool is_there = holder && access(real, F_OK) == 0;
    if (is_there && guard_list_can_hold(order->list))
        plan_add_data(order->list->box, GRANT_HIDDEN, real, bytes_of(holder));
    else if (is_there)
        guard_list_warn(
            order->list,
            mem_printf("%s lies in a granted folder, so at the landlock level a run can "
                       "reach the snapshots in it",
                       real));
    *exposed = mem_take(&real);
    return 0;
}
