#include "changeset/kept_set.h"

#include "base/fd.h"
#include "changeset/scan.h"
#include "changeset/store.h"
#include "changeset/walk.h"

#include <fcntl.h>
#include <unistd.h>

#define BLOCK_BYTES 4096

const char *kept_set_tree_name(enum changeset_kind kind)
{
    return kind == CHANGESET_COPY ? "tree" : "upper";
}

bool kept_set_has(const struct kept_set *set, const char *name)
{
    return faccessat(set->fd, name, F_OK, 0) == 0 || errno != ENOENT;
}

bool kept_set_is_empty(const struct kept_set *set)
{
    struct stat info;
    return fstatat(set->fd, SET_PENDING, &info, 0) == 0 && !info.st_size;
}

int kept_set_open(struct kept_set *set, int store_fd, const char *id, struct err *err)
{
    set->store_fd = store_fd;
    set->id = id;
    if ((set->fd = store_open_set(store_fd, id, err)) < 0)
        return set->fd;
    if ((set->lock = store_lock_set(store_fd, id, set->fd, err)) < 0)
        return set->lock;
    set->is_finished = kept_set_has(set, SET_PENDING);
    int rc = manifest_read(set->fd, &set->manifest, err);
    gitignore_add_all(&set->hide, &set->manifest.hide);
    return rc;
}

int kept_set_enter(struct kept_set *set, struct err *err)
{
    const char *folder = set->manifest.folder, *tree = kept_set_tree_name(set->manifest.kind);
    if ((set->folder_fd = fd_open_real(AT_FDCWD, folder, O_RDONLY | O_DIRECTORY)) < 0)
        return err_refuse(err, ERR_INVALID, "can't open %s, which the change set %s is for: %s",
                          folder, set->id, strerror(-set->folder_fd));
    file_unlock_folder(set->fd, tree, S_IRUSR | S_IXUSR);
    if ((set->tree_fd = fd_open_beneath(set->fd, tree, O_PATH | O_DIRECTORY, 0)) < 0)
        return err_sys(err, "open the files of the change set %s", set->id);
    return 0;
}

void kept_set_close(struct kept_set *set)
{
    fd_close(&set->tree_fd);
    fd_close(&set->folder_fd);
    fd_close(&set->lock);
    fd_close(&set->fd);
    manifest_free(&set->manifest);
    gitignore_free(&set->hide);
}

/* An overlay has none until something is settled. */
static int read_baseline(const struct kept_set *set, struct ledger *baseline, struct err *err)
{
    int rc = ledger_read(set->fd, SET_BASELINE, baseline, err);
    return rc == -ENOENT && set->manifest.kind == CHANGESET_OVERLAY ? 0 : rc;
}

int kept_set_touched(const struct kept_set *set, struct ledger *touched, struct err *err)
{
    if (set->is_finished)
        return ledger_read(set->fd, SET_PENDING, touched, err);
    AUTO_LEDGER baseline = {0};
    struct scan_order order = {
        &set->manifest, &set->hide, set->fd, set->folder_fd, kept_set_tree_name(set->manifest.kind),
        &baseline};
    int rc = read_baseline(set, &baseline, err);
    return rc < 0 ? rc : scan_tree(&order, touched, err);
}

static int settle_open(const struct kept_set *set, const struct ledger *news, struct err *err)
{
    AUTO_LEDGER old = {0};
    AUTO_LEDGER next = {0};
    int rc = read_baseline(set, &old, err);
    for (size_t i = 0; rc == 0 && i < old.count + news->count; i++) {
        const struct ledger_entry *entry =
            i < old.count ? &old.entries[i] : &news->entries[i - old.count];
        if (i >= old.count || !ledger_find(news, entry->path))
            rc = ledger_add(&next, entry->path, entry->tree, entry->host, err);
    }
    ledger_sort(&next);
    /* So that the run's next write gives another state than the one settled. */
    store_mark_time(set->fd);
    return rc < 0 ? rc : ledger_write(set->fd, SET_BASELINE, &next, true, err);
}

int kept_set_settle(const struct kept_set *set, const struct ledger *news, struct err *err)
{
    if (!set->is_finished)
        return settle_open(set, news, err);
    AUTO_LEDGER old = {0};
    AUTO_LEDGER next = {0};
    int rc = ledger_read(set->fd, SET_PENDING, &old, err);
    for (size_t i = 0; rc == 0 && i < old.count; i++) {
        const struct ledger_entry *entry = &old.entries[i], *new = ledger_find(news, entry->path);
        if (!new || file_state_same(&new->tree, &FILE_STATE_UNKNOWN))
            rc = ledger_add(&next, entry->path, entry->tree, (new ? new : entry)->host, err);
    }
    return rc < 0 ? rc : ledger_write(set->fd, SET_PENDING, &next, true, err);
}

static uint64_t room_of(const struct kept_set *set, const struct ledger_entry *entry)
{
    AUTO_FD fd = S_ISREG(entry->tree.mode)
                     ? fd_open_beneath(set->tree_fd, entry->path, O_PATH | O_NOFOLLOW, 0)
                     : -1;
    struct stat info;
    return fd >= 0 && fstat(fd, &info) == 0 ? (uint64_t)info.st_blocks * 512 : 0;
}

/* Durably, since a pruned copy without its list would read as everything deleted. */
int kept_set_keep(struct kept_set *set, const struct ledger *pending, struct err *err)
{
    int rc = ledger_write(set->fd, SET_PENDING, pending, pending->count > 0, err);
    if (rc < 0)
        return rc;
    set->is_finished = true;
    set->manifest.kept_bytes = BLOCK_BYTES + pending->path_bytes;
    for (size_t i = 0; i < pending->count; i++)
        set->manifest.kept_bytes += S_ISDIR(pending->entries[i].tree.mode)
                                        ? BLOCK_BYTES
                                        : room_of(set, &pending->entries[i]);
    return manifest_write(set->fd, &set->manifest, err);
}

static void prune_folder(const struct ledger *pending, struct walk *walk, int parent,
                         const char *name)
{
    file_unlock_folder(parent, name, S_IRWXU);
    AUTO_DIR dir = fd_open_dir(parent, name);
    size_t len = walk->len, first;
    for (struct dirent *entry; dir && (entry = fd_next_entry(dir));) {
        walk_to(walk, len, entry->d_name);
        const struct ledger_entry *kept = ledger_find(pending, walk->path);
        /* What such a folder holds is neither counted nor ever applied. */
        bool is_too_deep = kept && S_ISDIR(kept->tree.mode) && !walk_can_enter(walk->path);
        if (ledger_inside(pending, walk->path, &first) > first)
            prune_folder(pending, walk, dirfd(dir), entry->d_name);
        else if (!kept || is_too_deep)
            fd_remove_tree(dirfd(dir), entry->d_name);
    }
}

void kept_set_prune(int set_fd, enum changeset_kind kind)
{
    AUTO_LEDGER pending = {0};
    if (ledger_read(set_fd, SET_PENDING, &pending, NULL) < 0)
        return;
    prune_folder(&pending, &(struct walk){0}, set_fd, kept_set_tree_name(kind));
    fd_remove_tree(set_fd, "work");
    unlinkat(set_fd, SET_BASELINE, 0);
}
