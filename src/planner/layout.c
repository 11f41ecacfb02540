#include "planner/layout.h"

#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "egress/egress.h"
#include "planner/allowlist.h"
#include "planner/git_guards.h"
#include "planner/git_identity.h"
#include "planner/guards.h"
#include "planner/guest_files.h"
#include "planner/home.h"
#include "planner/run_path.h"
#include "planner/run_user.h"
#include "planner/snapshot_guard.h"
#include "planner/toolchains.h"
#include "planner/trust.h"
#include "sandbox/order.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* The home of a run, when a granted path covers the usual one. */
#define OTHER_HOME "/.fumehood/home"

/* A layout that is being made. */
struct draft {
    const struct layout_order *order;
    const struct policy *policy;
    const struct level_traits *traits;
    struct layout *layout;
    struct view view;
    struct strlist named; /* each writable path that the policy names, also one inside another */
};

void layout_free(struct layout *layout)
{
    plan_free(&layout->view);
    plan_free(&layout->box);
    path_watch_free(&layout->view_watch);
    path_watch_free(&layout->box_watch);
    host_folders_free(&layout->host_folders);
    free(layout->work_dir);
    free(layout->git_folder);
    free(layout->home);
    free(layout->lasting_home);
    free(layout->path);
    free(layout->temp);
    free(layout->open_snapshots);
    strlist_free(&layout->readable);
    strlist_free(&layout->granted);
    strlist_free(&layout->trusted);
    strlist_free(&layout->writable);
    strlist_free(&layout->guarded);
    strlist_free(&layout->warnings);
    strlist_free(&layout->tool_variables);
    indexes_free(&layout->indexes);
    strlist_free(&layout->destinations);
    buf_free(&layout->trust);
}

int layout_check_snapshots(const struct layout *layout, struct err *err)
{
    if (!layout->open_snapshots)
        return 0;
    return err_refuse(err, ERR_INVALID,
                      "snapshots.dir: the policy lets runs reach %s; choose a folder outside all "
                      "that it grants",
                      layout->open_snapshots);
}

bool layout_keeps_packages(const struct layout *layout)
{
    return layout->work_dir && !strlist_has(&layout->guarded, layout->work_dir);
}

bool layout_is_user_home(const struct layout *layout)
{
    return layout->user_home && !layout->work_dir;
}

bool layout_writes_host(const struct layout *layout)
{
    return layout->writable.count || layout->host_folders.review;
}

/* Adds its real path to `list`. */
static int name_grant(struct draft *draft, const char *key, const char *path, struct strlist *list,
                      struct err *err)
{
    path_watch_identity(&draft->layout->box_watch, path);
    AUTO_FREE char *real = view_follow(&draft->view, GRANT_DIR, path);
    if (!real)
        return view_refuse_path(key, path, err);
    if (path_within(real, "/proc") || path_within(real, "/sys") ||
        (path_within(real, "/dev") && !text_starts(real, "/dev/shm/")))
        return err_refuse(err, ERR_INVALID, "%s: %s: /proc, /sys and devices can't be granted", key,
                          path);
    strlist_add(list, real);
    return 0;
}

static int add_work_dir(struct draft *draft, struct err *err)
{
    const char *given = draft->policy->work_dir;
    AUTO_STRLIST found = {0};
    int rc = name_grant(draft, "work_dir", given, &found, err);
    if (!found.count)
        return rc;
    char *real = draft->layout->work_dir = mem_strdup(found.items[0]);
    struct stat info;
    if (stat(real, &info) < 0 || !S_ISDIR(info.st_mode))
        return err_refuse(err, ERR_INVALID, "work_dir: %s is not a folder", given);
    if (home_is_or_holds_one(real) && !strlist_has(&draft->named, real))
        return err_refuse(
            err, ERR_INVALID,
            "work_dir: %s is or holds a home folder, with its keys and start-up files; "
            "choose a folder for the work, or name this one in filesystem.write too",
            given);
    if (draft->policy->work_dir_mode == WORK_DIR_DIRECT)
        strlist_add(&draft->named, real);
    return 0;
}

static int gather_writable(struct draft *draft, struct err *err)
{
    const struct policy *policy = draft->policy;
    struct strlist *named = &draft->named, *writable = &draft->layout->writable;
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < policy->write.count; i++)
        rc = name_grant(draft, "filesystem.write", policy->write.items[i], named, err);
    if (rc == 0 && policy->home && (rc = name_grant(draft, "home", policy->home, named, err)) == 0)
        draft->layout->lasting_home = mem_strdup(named->items[named->count - 1]);
    if (rc == 0 && policy->work_dir)
        rc = add_work_dir(draft, err);
    if (rc == 0 && strlist_has(named, "/") && path_trace_root(named) < 0)
        rc = err_sys(err, "list /");
    strlist_sort(named);
    for (size_t i = 0; i < named->count; i++)
        if (strcmp(named->items[i], "/") != 0 && !path_holder(writable, named->items[i]))
            strlist_add(writable, named->items[i]);
    if (rc == 0 && writable->count >= ORDER_TREES_MAX - 6)
        return err_refuse(err, ERR_INVALID, "filesystem.write: more than %d paths",
                          ORDER_TREES_MAX - 7);
    return rc;
}

/* It is granted as filesystem.read would grant it. */
static int show_work_dir(struct draft *draft, struct err *err)
{
    const struct layout *layout = draft->layout;
    const char *holder = path_holder(&layout->writable, layout->work_dir);
    if (holder)
        return err_refuse(err, ERR_INVALID,
                          "filesystem.write: %s holds the work directory, which is to be "
                          "read-only; leave it out",
                          holder);
    strlist_add_unique(&draft->view.granted, layout->work_dir);
    view_add(&draft->view, GRANT_DATA, layout->work_dir, NULL);
    strlist_add(&draft->layout->view_watch.identities, layout->work_dir);
    return 0;
}

/* Under review a run may change these, but the change is never applied. */
static int list_unapplied(struct draft *draft, struct guards_order guards, struct err *err)
{
    struct host_folders *folders = &draft->layout->host_folders;
    AUTO_STRLIST top = {0};
    AUTO_STRLIST warnings = {0};
    AUTO_PLAN unused = plan_new();
    unused.settings.level = LEVEL_NAMESPACES;
    strlist_add(&top, folders->reviewed);
    guards.list = &(struct guard_list){&top, &unused, &draft->layout->box_watch,
                                       &folders->unapplied, &warnings};
    int rc = guards_add(&guards, err);
    return rc < 0 ? rc : git_guards_add(guards.list, &top, err);
}

static int plan_host_folders(struct draft *draft, struct err *err)
{
    const struct layout_order *order = draft->order;
    struct layout *layout = draft->layout;
    /* Without the broker, an overlay could not rename folders. */
    bool may_overlay = draft->traits->private_root && order->host->can_broker && !order->no_overlay;
    bool is_read_only = layout->work_dir && draft->policy->work_dir_mode == WORK_DIR_READ_ONLY;
    struct host_folders_order wanted = {draft->policy,     draft->traits,    &draft->view,
                                        &layout->writable, layout->work_dir, may_overlay};
    int rc = is_read_only ? show_work_dir(draft, err) : 0;
    return rc < 0 ? rc : host_folders_plan(&wanted, &layout->host_folders, err);
}

static int gather_tools(struct draft *draft, struct err *err)
{
    const struct layout_order *order = draft->order;
    struct layout *layout = draft->layout;
    AUTO_STRLIST folders = {0};
    struct toolchains_order tools = {order->policy, order->changeable,       &draft->view,
                                     &folders,      &layout->tool_variables, &layout->warnings};
    int rc = toolchains_add(&tools, err);
    layout->path = run_path_make(order->program, order->interpreter, &folders, &order->policy->read,
                                 order->changeable);
    return rc;
}

/* After all that runs will see has been gathered. */
static void gather_indexes(struct draft *draft)
{
    struct layout *layout = draft->layout;
    struct indexes *indexes = &layout->indexes;
    indexes_find(&(struct indexes_order){draft->policy, draft->order->changeable,
                                         &layout->box_watch, &layout->warnings},
                 indexes);
    strlist_add_all(&layout->destinations, &draft->policy->network.allow);
    strlist_add_all(&layout->destinations, &indexes->hosts);
    AUTO_STRLIST authorities = {0};
    indexes_list_authorities(indexes, &authorities);
    for (size_t i = 0; i < authorities.count; i++)
        free(view_follow(&draft->view, GRANT_READ, authorities.items[i]));
    for (size_t i = 0; i < indexes->secret_files.count; i++) {
        AUTO_FREE char *real = realpath(indexes->secret_files.items[i], NULL);
        if (real && (view_shows(&draft->view, real) || path_holder(&draft->view.granted, real)))
            strlist_push(&layout->warnings,
                         mem_printf("runs can read %s, and so the credentials in it; keep them in "
                                    "a file that is not granted, or in a variable",
                                    real));
    }
}

/* What runs may read and write, and what stays out of their reach even so. */
static int gather_paths(struct draft *draft, struct err *err)
{
    const struct layout_order *order = draft->order;
    struct layout *layout = draft->layout;
    struct guard_list list = {&layout->writable, &layout->box, &layout->box_watch, &layout->guarded,
                              &layout->warnings};
    struct guards_order guards = {order->policy,  order->interpreter, &draft->view,
                                  order->trusted, order->changeable,  .list = &list};
    int rc = view_gather(&draft->view, order->policy, order->interpreter, err);
    if (rc < 0 || (rc = guards_check_program(&guards, order->program, err)) < 0)
        return rc;
    if (order->program)
        view_add_program(&draft->view, order->program);
    if ((rc = gather_tools(draft, err)) < 0 || (rc = gather_writable(draft, err)) < 0 ||
        (rc = plan_host_folders(draft, err)) < 0)
        return rc;
    gather_indexes(draft);
    guards.work_dir = layout->work_dir;
    if ((rc = guards_add(&guards, err)) < 0 || (rc = git_guards_add(&list, &draft->named, err)) < 0)
        return rc;
    if ((rc = snapshot_guard_add(&guards, &layout->open_snapshots, err)) < 0)
        return rc;
    if (layout->host_folders.review && (rc = list_unapplied(draft, guards, err)) < 0)
        return rc;
    /* So that the engine writes no file there either. */
    if (layout->work_dir && order->policy->work_dir_mode == WORK_DIR_READ_ONLY)
        strlist_add(&layout->guarded, layout->work_dir);
    AUTO_FREE char *outer = layout->work_dir ? git_guards_outer_folder(layout->work_dir) : NULL;
    if (outer && !path_holder(&layout->writable, outer))
        layout->git_folder = mem_take(&outer);
    return 0;
}

static int choose_temp(struct draft *draft, struct err *err)
{
    const struct layout_order *order = draft->order;
    struct layout *layout = draft->layout;
    AUTO_STRLIST granted = {0};
    strlist_add_all(&granted, &draft->view.granted);
    strlist_add_all(&granted, order->changeable);
    layout->exposed = temp_dirs_within(&granted);
    if (draft->traits->private_root && (!layout->packages || layout_keeps_packages(layout)))
        return 0;
    temp_dir_set avoid = layout->exposed | order->exposed;
    if ((layout->temp = temp_dirs_choose(avoid, &layout->temp_place)))
        return 0;
    return err_refuse(
        err, avoid ? ERR_INVALID : ERR_INTERNAL,
        "runs need private folders, and each of $TMPDIR, /tmp, /var/tmp and /dev/shm "
        "is granted to runs or can't be written; set TMPDIR to a folder that no policy "
        "grants");
}

static int choose_user(struct draft *draft, struct plan_settings *settings, struct err *err)
{
    struct layout *layout = draft->layout;
    struct run_user_order order = {
        .host = draft->order->host,
        .traits = draft->traits,
        .named = draft->policy->user,
        .view = &draft->view,
        .writable = &layout->writable,
        .host_folders = &layout->host_folders,
        .temp = layout->temp,
    };
    return run_user_choose(&order, &layout->account, settings, err);
}

/* The host's folder would take the place of the workspace, or show in it. */
static int check_user_home(const struct draft *draft, struct err *err)
{
    const char *granted = path_holder(&draft->layout->writable, VIEW_USER_HOME);
    if (!granted)
        granted = path_holder(&draft->view.granted, VIEW_USER_HOME);
    if (!granted || !layout_is_user_home(draft->layout))
        return 0;
    return err_refuse(err, ERR_INVALID,
                      "user_home: the workspace can't be " VIEW_USER_HOME " while %s is granted",
                      granted);
}

static void fit_private_root(struct draft *draft)
{
    struct layout *layout = draft->layout;
    AUTO_STRLIST paths = {0};
    strlist_add_all(&paths, &layout->writable);
    if (layout->host_folders.review)
        strlist_add(&paths, layout->work_dir);
    bool covered = path_holder(&paths, VIEW_HOME);
    for (size_t i = 0; i < draft->view.count; i++) /* a granted folder, or a link */
        covered |= path_within(VIEW_HOME, draft->view.entries[i].path);
    layout->home = mem_strdup(covered ? OTHER_HOME : VIEW_HOME);
    view_add(&draft->view, GRANT_DIR, layout->home, NULL);
    const char *home = layout_is_user_home(layout) ? VIEW_USER_HOME : layout->home;
    if (layout_is_user_home(layout))
        view_add(&draft->view, GRANT_DIR, VIEW_USER_HOME, NULL);
    else if (layout->user_home && !path_within(layout->work_dir, VIEW_USER_HOME))
        view_add(&draft->view, GRANT_LINK, VIEW_USER_HOME, layout->work_dir);
    view_add_fittings(&draft->view, &layout->account,
                      layout->lasting_home ? layout->lasting_home : home, layout->packages);
    if (layout->temp)
        strlist_add(&paths, layout->temp);
    for (size_t i = 0; i < paths.count; i++) {
        const char *path = paths.items[i];
        AUTO_FREE char *top = mem_copy(path, 1 + strcspn(path + 1, "/"));
        view_add(&draft->view, GRANT_DIR, top, NULL);
    }
    view_settle(&draft->view);
}

static void write_view(struct draft *draft)
{
    struct layout *layout = draft->layout;
    const struct interpreter *interpreter = draft->order->interpreter;
    if (draft->traits->private_root)
        fit_private_root(draft);
    else if (access("/dev/ptmx", F_OK) == 0)
        view_add(&draft->view, GRANT_DEVICE, "/dev/ptmx", NULL);
    for (size_t i = 0; i < draft->view.count; i++) {
        const struct view_entry *entry = &draft->view.entries[i];
        if (entry->kind == GRANT_LINK && !draft->traits->private_root)
            continue;
        plan_add_data(&layout->view, entry->kind, entry->path,
                      bytes_of(entry->data ? entry->data : ""));
        if (entry->kind != GRANT_DIR)
            strlist_add(&layout->readable, entry->path);
    }
    guest_files_add(&layout->view, interpreter, layout->path,
                    draft->policy->toolchains_auto || draft->policy->toolchains.count);
    indexes_add_files(&layout->indexes, &layout->view);
    if (draft->policy->git_identity)
        git_identity_add(&layout->view, layout->work_dir, draft->order->changeable);

    strlist_add_all(&layout->granted, &draft->view.granted);
    strlist_add_all(&layout->trusted, &draft->view.trusted);
    strlist_add_all(&layout->view_watch.identities, &draft->policy->read);
    if (interpreter) {
        strlist_add(&layout->view_watch.contents, interpreter->executable);
        for (size_t i = 0; i < interpreter->sites.count; i++)
            strlist_add(&layout->view_watch.contents, interpreter->sites.items[i]);
        if (interpreter->user_site)
            strlist_add(&layout->view_watch.contents, interpreter->user_site);
    }
}

static void write_allowlist(struct draft *draft)
{
    struct layout *layout = draft->layout;
    char *warning = allowlist_add(&layout->view, &draft->view, draft->policy,
                                  draft->order->interpreter, layout->path);
    layout->box.settings.multicall = warning != NULL;
    if (warning)
        strlist_push(&layout->warnings, warning);
}

static void write_destinations(struct draft *draft)
{
    struct plan *box = &draft->layout->box;
    const struct strlist *allowed = &draft->layout->destinations;
    for (size_t i = 0; i < allowed->count; i++)
        plan_add(box, GRANT_DESTINATION, allowed->items[i]);
    box->settings.any_covers_loopback = egress_any_covers_loopback(draft->policy);
}

static void write_box(struct draft *draft)
{
    const struct layout_order *order = draft->order;
    struct layout *layout = draft->layout;
    struct plan_settings *settings = &layout->box.settings;
    memcpy(settings, &layout->view.settings, sizeof *settings);
    settings->limits = draft->policy->limits;
    settings->umask = order->host->umask;
    settings->proxy_port = layout->packages ? EGRESS_PORT : 0;
    settings->exec_workspace = draft->policy->exec_workspace;
    settings->persistent = order->persistent;
    settings->memory_cgroup = order->host->cgroups.dirs[CGROUP_MEMORY][0];
    settings->pids_cgroup = order->host->cgroups.dirs[CGROUP_PIDS][0];
    settings->cpu_cgroup = order->host->cgroups.dirs[CGROUP_CPU][0];
    for (size_t i = 0; i < layout->writable.count; i++)
        plan_add(&layout->box, GRANT_WRITE, layout->writable.items[i]);
    if (layout->packages)
        write_destinations(draft);
}

int layout_make(const struct layout_order *order, struct layout *layout, struct err *err)
{
    *layout = (struct layout){plan_new(), plan_new(), .packages = egress_wanted(order->policy)};
    struct draft draft = {order, order->policy, level_traits(order->level), layout};
    struct plan_settings *settings = &layout->view.settings;
    settings->level = layout->box.settings.level = order->level;
    settings->landlock = order->host->landlock_abi > 0;
    settings->can_broker = order->host->can_broker;
    settings->counts_tasks = order->host->counts_tasks;
    settings->allowlist = !order->policy->any_command;

    layout->user_home = order->policy->user_home;

    int rc = gather_paths(&draft, err);
    if (rc == 0)
        rc = check_user_home(&draft, err);
    if (rc == 0)
        rc = choose_temp(&draft, err);
    view_settle(&draft.view);
    if (rc == 0)
        rc = choose_user(&draft, settings, err);
    if (rc == 0) {
        write_view(&draft);
        write_box(&draft);
    }
    if (rc == 0)
        rc = trust_add(&layout->view, order->policy, &layout->indexes, &layout->box_watch,
                       &layout->trust, err);
    if (rc == 0 && settings->allowlist)
        write_allowlist(&draft);
    strlist_free(&draft.named);
    view_free(&draft.view);
    return rc;
}
