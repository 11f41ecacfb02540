#include "planner/run_user.h"

#include "base/fd.h"
#include "sandbox/mount.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

/* A shortage says nothing of the file system, and must not leave runs to be root. */
static bool can_map_owner(const char *path, const struct plan_settings *settings,
                          struct err *shortage)
{
    struct err err = {.kind = ERR_INTERNAL};
    AUTO_FD tree = mount_copy(AT_FDCWD, path, 0, &err);
    if (tree >= 0 && mount_map_owner(tree, settings, &err) == 0)
        return true;
    if (err.kind == ERR_SHORTAGE)
        *shortage = err;
    return false;
}

/* Could the dedicated user do all that the policy grants? If not, names the path in the way. */
static const char *obstacle_to_user(const struct run_user_order *order,
                                    const struct plan_settings *settings, struct err *shortage)
{
    const struct strlist *writable = order->writable;
    bool mounts = order->traits->private_root;
    if (!mounts && order->host_folders->review)
        return order->host_folders->store;
    for (size_t i = 0; i < writable->count; i++)
        if (!mounts || !can_map_owner(writable->items[i], settings, shortage))
            return writable->items[i];
    for (size_t i = 0; i < order->view->count; i++) {
        struct view_entry *entry = &order->view->entries[i];
        struct stat info;
        if (entry->kind != GRANT_READ && entry->kind != GRANT_DATA)
            continue;
        bool open = mounts ? stat(entry->path, &info) == 0 && (info.st_mode & S_IROTH)
                           : host_is_public(entry->path);
        if (entry->kind == GRANT_READ && open)
            continue;
        /* What the caller grants may hold files that only its owner can read. */
        entry->kind =
            mounts && can_map_owner(entry->path, settings, shortage) ? GRANT_DATA : GRANT_READ;
        if (entry->kind == GRANT_READ && !open)
            return entry->path;
    }
    return !mounts && !host_is_public(order->temp) ? "the temporary folder" : NULL;
}

int run_user_choose(const struct run_user_order *order, struct account *account,
                    struct plan_settings *settings, struct err *err)
{
    const struct host *host = order->host;
    const char *named = order->named;
    if (named && !host_find_account(named, account))
        return err_refuse(err, ERR_INVALID, "user: there is no account %s", named);
    bool able = order->traits->private_root ? host->can_mount : host->can_switch_user;
    if (named && account->uid != host->uid && !able)
        return err_refuse(err, ERR_INVALID, "user: only root can run code as %s", named);

    if (named ? account->uid != host->uid : able && host_dedicated_account(account)) {
        settings->uid = account->uid;
        settings->gid = account->gid;
        struct err shortage = {.kind = ERR_INTERNAL};
        const char *obstacle = obstacle_to_user(order, settings, &shortage);
        if (shortage.kind == ERR_SHORTAGE)
            return err_refuse(err, ERR_SHORTAGE, "%s", shortage.text);
        if (obstacle && named)
            return err_refuse(err, ERR_INVALID, "user: %s can't be given access to %s here", named,
                              obstacle);
        settings->switch_user = !obstacle;
    }
    if (!settings->switch_user) {
        char number[16];
        snprintf(number, sizeof number, "%u", host->uid);
        host_find_account(number, account);
        settings->uid = host->uid;
        settings->gid = account->gid = host->gid;
    }
    return 0;
}
