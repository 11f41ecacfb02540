#include "planner/guard_list.h"

#include "base/path.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool guard_list_can_hold(const struct guard_list *list)
{
    return plan_traits(list->box)->private_root;
}

const char *guard_list_holder(const struct guard_list *list, const char *path)
{
    return path_holder(list->writable, path);
}

void guard_list_add(struct guard_list *list, enum grant_kind kind, const char *path)
{
    if (path_holder(list->guarded, path))
        return;
    strlist_add(list->guarded, path);
    path_watch_identity(list->watch, path);
    plan_add(list->box, kind, path);
}

void guard_list_warn(struct guard_list *list, char *text)
{
    strlist_add_unique(list->warnings, text);
    free(text);
}

int guard_list_check_unseen(const struct guard_list *list, const char *path, int error,
                            struct err *err)
{
    if (!error || error == ENOENT || error == ENOTDIR || error == ELOOP)
        return 0;
    AUTO_TRACE trace = path_trace(path);
    AUTO_FREE char *closed = trace.error ? path_parent(trace.end) : mem_strdup(trace.end);
    if (!guard_list_holder(list, closed))
        return 0;
    if (error != EACCES)
        return err_set(err, -error, "look for what to guard in %s: %s", closed, strerror(error));
    struct stat info;
    if (stat(closed, &info) == 0 && info.st_uid != geteuid())
        return 0;
    return err_refuse(err, ERR_INVALID,
                      "%s can't be read, so what the host trusts there can't be guarded; give it "
                      "its mode back with chmod",
                      closed);
}
