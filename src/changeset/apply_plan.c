#include "changeset/apply_plan.h"

#include "base/fd.h"
#include "base/path.h"

#include <fcntl.h>
#include <string.h>

struct planner {
    const struct kept_set *set;
    struct pending *pending;
    struct ledger *moves;
    struct strlist *conflicts;
    const char *unasked; /* a file that git ignores, and that would have to go */
    char *checked;       /* the last path whose folders were seen to */
    struct err *err;
};

/* Returns 1 if the folder is there or will be, and 0 if something else is in its way. */
static int provide_folder(struct planner *planner, const char *path)
{
    struct change *change = pending_find(planner->pending, path);
    if (change && !change->withheld && S_ISDIR(change->after.mode)) {
        change->is_chosen = true;
        return 1;
    }
    struct file_state host;
    int rc = file_state_at(planner->set->folder_fd, path, &host);
    if (rc < 0)
        return err_set(planner->err, rc, "look at %s: %s", path, strerror(-rc));
    if (host.mode || change)
        return S_ISDIR(host.mode) && !change;
    rc = ledger_add(planner->moves, path, (struct file_state){S_IFDIR | 0755}, host, planner->err);
    return rc < 0 ? rc : 1;
}

/* Paths come in order, so the folders that this one shares with the last have been provided. */
static int provide_folders(struct planner *planner, const char *path)
{
    AUTO_FREE char *last = planner->checked;
    char *folder = planner->checked = mem_strdup(path);
    for (char *slash = folder; (slash = strchr(slash, '/')); slash++) {
        if (last && strncmp(last, path, (size_t)(slash - folder) + 1) == 0)
            continue;
        *slash = '\0';
        int rc = provide_folder(planner, folder);
        if (rc == 0)
            strlist_add(planner->conflicts, folder);
        *slash = '/';
        if (rc <= 0)
            return rc;
    }
    return 0;
}

/* Chooses the removal of all that is in a host's folder. False if something would stay. */
static bool clear_folder(struct planner *planner, const char *path)
{
    AUTO_FD fd = fd_open_beneath(planner->set->folder_fd, path, O_PATH | O_DIRECTORY, 0);
    AUTO_DIR dir = fd < 0 ? NULL : fd_open_dir(fd, ".");
    for (struct dirent *entry; dir && (entry = fd_next_entry(dir));) {
        AUTO_FREE char *inner = mem_printf("%s/%s", path, entry->d_name);
        struct change *change = pending_find(planner->pending, inner);
        if (!change || change->withheld || change->after.mode ||
            (S_ISDIR(change->before.mode) && !clear_folder(planner, inner)))
            return false;
        if (change->is_ignored && !change->is_chosen && !change->is_implied)
            planner->unasked = change->path;
        change->is_chosen = true;
    }
    return dir;
}

static int complete_choice(struct planner *planner)
{
    struct pending *pending = planner->pending;
    /* A new folder comes only with something that is in it. */
    for (size_t i = 0; i < pending->count; i++)
        if (pending->changes[i].withheld ||
            (pending->changes[i].is_implied && pending->changes[i].after.mode))
            pending->changes[i].is_chosen = false;
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < pending->count; i++) {
        const struct change *change = &pending->changes[i];
        if (!change->is_chosen || !change->after.mode)
            continue;
        if (S_ISDIR(change->before.mode) && !clear_folder(planner, change->path))
            strlist_add(planner->conflicts, change->path);
        else if (planner->unasked)
            return err_refuse(planner->err, ERR_INVALID,
                              "nothing was applied, since replacing the folder %s would delete %s, "
                              "which git ignores; ask for what is ignored too, or discard %s",
                              change->path, planner->unasked, change->path);
        planner->unasked = NULL;
        rc = provide_folders(planner, change->path);
    }
    return rc;
}

static void sort_uniquely(struct strlist *list)
{
    AUTO_STRLIST all = *list;
    *list = (struct strlist){0};
    strlist_sort(&all);
    for (size_t i = 0; i < all.count; i++)
        if (!i || strcmp(all.items[i - 1], all.items[i]) != 0)
            strlist_add(list, all.items[i]);
}

int apply_plan(const struct kept_set *set, struct pending *pending, struct ledger *moves,
               struct strlist *conflicts, struct err *err)
{
    struct planner planner = {set, pending, moves, conflicts, .err = err};
    int rc = complete_choice(&planner);
    free(planner.checked);
    for (size_t i = 0; rc == 0 && i < pending->count; i++) {
        const struct change *change = &pending->changes[i];
        if (!change->is_chosen)
            continue;
        if (change_conflicts(change) && !change->is_implied)
            strlist_add(conflicts, change->path);
        struct file_state wanted = change->after;
        wanted.mode = (wanted.mode & S_IFMT) | change_permissions(change);
        wanted.inode = 0; /* until it is staged */
        rc = ledger_add(moves, change->path, wanted, change->before, err);
    }
    ledger_sort(moves);
    sort_uniquely(conflicts);
    return rc;
}
