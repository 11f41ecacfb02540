#include "planner/host_folders.h"

#include "base/path.h"
#include "changeset/changeset.h"

#include <fcntl.h>
#include <string.h>

static const char *overlapping(const struct strlist *paths, const char *folder)
{
    for (size_t i = 0; i < paths->count; i++)
        if (path_within(paths->items[i], folder) || path_within(folder, paths->items[i]))
            return paths->items[i];
    return NULL;
}

/* It is made now, since a template at the landlock level must be granted it before any set exists.
 */
static int find_store(struct host_folders *folders, struct err *err)
{
    AUTO_FREE char *home = changeset_home();
    if (!home)
        return err_refuse(err, ERR_INVALID,
                          "changes under review have no home: set XDG_STATE_HOME or HOME");
    if (path_make_dirs(AT_FDCWD, home, 0700) < 0 || !(folders->store = realpath(home, NULL)))
        return err_sys(err, "make %s", home);
    if (path_within(folders->store, folders->reviewed) ||
        path_within(folders->reviewed, folders->store))
        return err_refuse(err, ERR_INVALID,
                          "work_dir overlaps %s, where changes under review are kept; set "
                          "XDG_STATE_HOME to another folder",
                          folders->store);
    return 0;
}

static int plan_review(const struct host_folders_order *order, struct host_folders *folders,
                       struct err *err)
{
    const char *written = overlapping(order->writable, order->work_dir);
    if (written)
        return err_refuse(err, ERR_INVALID,
                          "filesystem.write: %s overlaps the work directory, which under review "
                          "must not change; leave it out",
                          written);
    folders->review = order->may_overlay ? REVIEW_OVERLAY : REVIEW_COPY;
    folders->reviewed = mem_strdup(order->work_dir);
    return find_store(folders, err);
}

/* Landlock only grants, so at that level nothing but a copy can leave a name out. */
static int check_level(const struct host_folders_order *order, const struct host_folders *folders,
                       struct err *err)
{
    if (order->traits->private_root || !order->work_dir)
        return 0;
    if (!folders->review)
        return err_refuse(err, ERR_INVALID,
                          "filesystem.hide: the landlock level can hide files of the work "
                          "directory only with work_dir_mode: review");
    if (view_shows(order->view, order->work_dir) ||
        overlapping(&order->view->granted, order->work_dir))
        return err_refuse(err, ERR_INVALID,
                          "filesystem.hide: runs may read in %s itself, where the landlock level "
                          "can hide nothing; move it out of the system's folders and "
                          "filesystem.read",
                          order->work_dir);
    return 0;
}

static int plan_hiding(const struct host_folders_order *order, struct host_folders *folders,
                       struct err *err)
{
    struct strlist *searched = &folders->searched;
    strlist_add_all(&folders->hide, &order->policy->hide);
    if (order->work_dir)
        strlist_add(searched, order->work_dir);
    for (size_t i = 0; i < order->view->granted.count; i++)
        strlist_add_unique(searched, order->view->granted.items[i]);
    for (size_t i = 0; i < order->writable->count; i++)
        strlist_add_unique(searched, order->writable->items[i]);
    strlist_sort(searched);
    strlist_add_all(&folders->writable, order->writable);
    for (size_t i = 0; i < folders->hide.count; i++) {
        const char *pattern = folders->hide.items[i];
        const char *top = pattern[0] == '/' ? path_holder(searched, pattern) : NULL;
        if (top && strchr(top + 1, '/'))
            return err_refuse(err, ERR_INVALID,
                              "filesystem.hide: %s would match nothing, as patterns count from "
                              "%s; write '%s'",
                              pattern, top, pattern + strlen(top));
    }
    return check_level(order, folders, err);
}

int host_folders_plan(const struct host_folders_order *order, struct host_folders *folders,
                      struct err *err)
{
    const struct policy *policy = order->policy;
    if (policy->work_dir_mode == WORK_DIR_REVIEW && !order->work_dir)
        return err_refuse(err, ERR_INVALID, "work_dir_mode: review needs a work_dir");
    int rc = policy->work_dir_mode == WORK_DIR_REVIEW ? plan_review(order, folders, err) : 0;
    return rc == 0 && policy->hide.count ? plan_hiding(order, folders, err) : rc;
}

bool host_folders_need_work(const struct host_folders *folders)
{
    return folders->review || folders->searched.count;
}

struct host_folders host_folders_copy(const struct host_folders *folders)
{
    struct host_folders copy = {folders->review, mem_strdup(folders->reviewed),
                                mem_strdup(folders->store)};
    strlist_add_all(&copy.unapplied, &folders->unapplied);
    strlist_add_all(&copy.hide, &folders->hide);
    strlist_add_all(&copy.searched, &folders->searched);
    strlist_add_all(&copy.writable, &folders->writable);
    return copy;
}

void host_folders_free(struct host_folders *folders)
{
    free(folders->reviewed);
    free(folders->store);
    strlist_free(&folders->unapplied);
    strlist_free(&folders->hide);
    strlist_free(&folders->searched);
    strlist_free(&folders->writable);
}
