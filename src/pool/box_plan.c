#include "pool/box_plan.h"

#include "base/fd.h"
#include "base/path.h"
#include "planner/view.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

static char *add_private(struct plan *plan, const char *own, const char *name)
{
    char *path = mem_printf("%s/%s", own, name);
    plan_add(plan, GRANT_PRIVATE, path);
    return path;
}

/* In memory where there is a private root, and otherwise a private folder of the host's. */
static char *add_folder(struct plan *plan, const char *path, const char *own, const char *name)
{
    if (!plan_traits(plan)->private_root)
        return add_private(plan, own, name);
    plan_add(plan, GRANT_MEMORY, path);
    return mem_strdup(path);
}

static void add_workspace(struct plan *plan, struct box_folders *folders)
{
    plan_add(plan, GRANT_WORKSPACE, folders->workspace);
    if (plan->settings.proxy_port)
        plan_add(plan, GRANT_PACKAGES, folders->packages);
}

struct plan box_plan_make(struct zone *zone, const struct layout *layout, bool work_dir,
                          struct box_folders *folders)
{
    struct plan plan = plan_copy(&layout->box);
    AUTO_FREE char *own = zone_name_plan(zone, &plan);
    work_dir &= layout->work_dir != NULL;
    const char *own_workspace = layout_is_user_home(layout) ? VIEW_USER_HOME : VIEW_WORKSPACE;
    folders->workspace = work_dir ? mem_strdup(layout->work_dir)
                                  : add_folder(&plan, own_workspace, own, path_name(own_workspace));
    folders->home = add_folder(&plan, layout->home, own, "home");
    folders->shared_memory = add_folder(&plan, "/dev/shm", own, "shm");
    folders->scripts = add_folder(&plan, VIEW_SCRIPTS, own, "script");
    folders->temp = add_folder(&plan, "/tmp", own, "tmp");
    if (work_dir && layout_keeps_packages(layout))
        folders->packages = mem_printf("%s/" VIEW_PACKAGES, layout->work_dir);
    else if (layout->packages && !layout_keeps_packages(layout))
        folders->packages = add_private(&plan, own, "packages");
    else
        folders->packages = mem_printf("%s/.packages", folders->home);
    strlist_add_all(&folders->guarded, &layout->guarded);
    if (!work_dir || !layout->host_folders.review)
        add_workspace(&plan, folders);
    return plan;
}

int box_plan_provide(struct plan *plan, const struct provision *provision,
                     struct box_folders *folders, struct err *err)
{
    int rc = provision_add_grants(provision, plan, err);
    struct grant grant;
    PLAN_EACH (plan, grant)
        if (grant.kind == GRANT_HIDDEN)
            strlist_add(&folders->hidden, grant.path);
    strlist_add_all(&folders->guarded, &folders->hidden);
    if (rc < 0 || !provision_workspace(provision))
        return rc;
    free(folders->workspace);
    free(folders->packages);
    folders->workspace = mem_strdup(provision_workspace(provision));
    folders->packages = mem_printf("%s/" VIEW_PACKAGES, folders->workspace);
    add_workspace(plan, folders);
    return 0;
}

void box_folders_free(struct box_folders *folders)
{
    free(folders->workspace);
    free(folders->home);
    free(folders->temp);
    free(folders->scripts);
    free(folders->shared_memory);
    free(folders->packages);
    strlist_free(&folders->hidden);
    strlist_free(&folders->guarded);
}

int box_plan_make_pipe(const struct plan *plan, int ends[2], int ours)
{
    const struct plan_settings *settings = &plan->settings;
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    /* Opening it anew takes its owner. */
    if (fcntl(ends[ours], F_SETFL, O_NONBLOCK) == 0 &&
        (!settings->switch_user || fchown(ends[ours], settings->uid, settings->gid) == 0))
        return 0;
    fd_close_each(ends, 2);
    return -errno;
}
