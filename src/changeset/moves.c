#include "changeset/moves.h"

#include "base/fd.h"
#include "base/path.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* Past this many files, it is quicker to flush the whole file system once. */
#define SYNC_EACH_MAX 100

/* One move, with its place on the host opened. */
struct move {
    const struct ledger_entry *entry;
    int staging;
    int parent; /* negative if the path's folder is not there */
    const char *name;
    char old[MOVES_NAME_SIZE], new[MOVES_NAME_SIZE];
    struct file_state now;
};

static const char *staged_name(char name[MOVES_NAME_SIZE], size_t index, const char *version)
{
    snprintf(name, MOVES_NAME_SIZE, "%zu.%s", index, version);
    return name;
}

static bool is_staged(const struct moves *moves, const char *name)
{
    struct stat info;
    return fstatat(moves->staging_fd, name, &info, AT_SYMLINK_NOFOLLOW) == 0;
}

const char *moves_find_old(const struct moves *moves, size_t index, char name[MOVES_NAME_SIZE])
{
    return is_staged(moves, staged_name(name, index, "old")) ? name : NULL;
}

bool moves_was_placed(const struct moves *moves, size_t index)
{
    char name[MOVES_NAME_SIZE];
    return moves->ledger->entries[index].tree.inode &&
           !is_staged(moves, staged_name(name, index, "new"));
}

/* A folder goes only if it is empty. */
static int remove_one(int folder, const char *name)
{
    return unlinkat(folder, name, 0) == 0 ? 0
           : errno == EISDIR              ? unlinkat(folder, name, AT_REMOVEDIR)
                                          : -1;
}

void moves_clear(const struct moves *moves, size_t index, bool old_too)
{
    char name[MOVES_NAME_SIZE];
    remove_one(moves->staging_fd, staged_name(name, index, "new"));
    if (old_too)
        remove_one(moves->staging_fd, staged_name(name, index, "old"));
}

/* What is replaced keeps its owner, and what is new gets that of the nearest folder. Only root can
 * give a file away, but anybody may keep its group. */
static void give_owner(const struct moves *moves, const char *path, int fd)
{
    AUTO_FREE char *model = mem_strdup(path);
    AUTO_FD place = -1;
    while ((place = fd_open_beneath(moves->folder_fd, model, O_PATH, 0)) < 0 &&
           strcmp(model, ".") != 0) {
        AUTO_FREE char *below = model;
        model = path_parent(below);
    }
    struct stat info;
    if (place < 0 || fstat(place, &info) < 0 ||
        fchownat(fd, "", info.st_uid, info.st_gid, AT_EMPTY_PATH) == 0)
        return;
    if (S_ISREG(info.st_mode) || (info.st_mode & S_ISGID))
        (void)!fchownat(fd, "", (uid_t)-1, info.st_gid, AT_EMPTY_PATH);
}

static int draft_file(const struct moves *moves, int tree_fd, const struct ledger_entry *entry,
                      const char *name)
{
    AUTO_FD from = file_open(tree_fd, entry->path, true);
    struct stat before, after;
    if (from < 0 || fstat(from, &before) < 0)
        return from < 0 ? from : -errno;
    AUTO_FD to = fd_open_beneath(moves->staging_fd, name, O_WRONLY | O_CREAT | O_EXCL, 0600);
    int rc = to < 0 ? to : file_copy(from, to, &before);
    if (rc < 0 || fstat(from, &after) < 0)
        return rc < 0 ? rc : -errno;
    struct file_state first = file_state_of(&before), last = file_state_of(&after);
    bool is_steady = file_state_same(&first, &last) && last.size == entry->tree.size &&
                     last.modified_ns == entry->tree.modified_ns;
    return is_steady ? fd_take(&to) : -ESTALE;
}

/* Returns a descriptor of it. */
static int draft(const struct moves *moves, int tree_fd, const struct ledger_entry *entry,
                 const char *name)
{
    int staging = moves->staging_fd;
    if (S_ISREG(entry->tree.mode))
        return draft_file(moves, tree_fd, entry, name);
    if (S_ISDIR(entry->tree.mode))
        return mkdirat(staging, name, 0700) < 0
                   ? -errno
                   : fd_open_beneath(staging, name, O_RDONLY | O_DIRECTORY, 0);
    AUTO_BUF target = buf_with_max(PATH_MAX);
    int rc = file_read(tree_fd, entry->path, &entry->tree, true, &target);
    if (rc < 0 || symlinkat(buf_text(&target), staging, name) < 0)
        return rc < 0 ? rc : -errno;
    return fd_open_beneath(staging, name, O_PATH | O_NOFOLLOW, 0);
}

static int stage_one(const struct moves *moves, int tree_fd, size_t index)
{
    struct ledger_entry *entry = &moves->ledger->entries[index];
    char name[MOVES_NAME_SIZE];
    AUTO_FD fd = draft(moves, tree_fd, entry, staged_name(name, index, "new"));
    if (fd < 0)
        return fd;
    give_owner(moves, entry->path, fd);
    struct stat info;
    if (fstat(fd, &info) < 0)
        return -errno;
    /* A folder keeps the setgid bit that it inherited from the host's. */
    mode_t mode =
        ((mode_t)entry->tree.mode & 0777) | (S_ISDIR(info.st_mode) ? info.st_mode & S_ISGID : 0);
    bool syncs = S_ISREG(info.st_mode) && moves->ledger->count <= SYNC_EACH_MAX;
    if ((!S_ISLNK(info.st_mode) && fchmod(fd, mode) < 0) || (syncs && fsync(fd) < 0) ||
        fstat(fd, &info) < 0)
        return -errno;
    entry->tree = file_state_of(&info);
    return 0;
}

int moves_stage(const struct moves *moves, int tree_fd, struct err *err)
{
    for (size_t i = 0; i < moves->ledger->count; i++) {
        const struct ledger_entry *entry = &moves->ledger->entries[i];
        int rc = entry->tree.mode ? stage_one(moves, tree_fd, i) : 0;
        if (rc == -ESTALE)
            return file_refuse_unsteady(entry->path, err);
        if (rc < 0)
            return err_set(err, rc, "prepare %s: %s", entry->path, strerror(-rc));
    }
    if ((moves->ledger->count > SYNC_EACH_MAX ? syncfs : fsync)(moves->staging_fd) < 0)
        return err_sys(err, "write the new files");
    return 0;
}

/* NFS can't refuse to replace, so there we look first. */
static int rename_to_free(int from, const char *name, int to, const char *free_name)
{
    int rc = renameat2(from, name, to, free_name, RENAME_NOREPLACE);
    struct stat info;
    if (rc < 0 && errno == EINVAL && fstatat(to, free_name, &info, AT_SYMLINK_NOFOLLOW) < 0)
        rc = renameat(from, name, to, free_name);
    return rc < 0 ? -errno : 0;
}

/* Does one rename do it, so that the name is never missing? */
static bool is_replacement(const struct ledger_entry *entry)
{
    return entry->host.mode && entry->tree.mode && !S_ISDIR(entry->host.mode) &&
           !S_ISDIR(entry->tree.mode);
}

static int set_aside(const struct move *move)
{
    return rename_to_free(move->parent, move->name, move->staging, move->old);
}

/* Each of these four returns -EEXIST for a conflict. */

static int take_away(const struct move *move)
{
    if (!move->entry->host.mode || is_replacement(move->entry))
        return 0;
    if (!file_state_alike(&move->now, &move->entry->host))
        return -EEXIST;
    AUTO_DIR dir = S_ISDIR(move->now.mode) ? fd_open_dir(move->parent, move->name) : NULL;
    if (S_ISDIR(move->now.mode) && (!dir || fd_next_entry(dir)))
        return move->entry->tree.mode ? -EEXIST : 0;
    return set_aside(move);
}

static int put_in(const struct move *move)
{
    if (!move->entry->tree.mode)
        return 0;
    if (move->parent < 0 ||
        (is_replacement(move->entry) && !file_state_alike(&move->now, &move->entry->host)))
        return -EEXIST;
    if (!is_replacement(move->entry))
        return rename_to_free(move->staging, move->new, move->parent, move->name);
    /* Some files can't be given a second name. */
    int rc =
        linkat(move->parent, move->name, move->staging, move->old, 0) < 0 ? set_aside(move) : 0;
    return rc == 0 && renameat(move->staging, move->new, move->parent, move->name) < 0 ? -errno
                                                                                       : rc;
}

static int take_out(const struct move *move)
{
    const struct file_state *ours = &move->entry->tree;
    if (!ours->mode || move->now.inode != ours->inode || !file_state_alike(&move->now, ours))
        return 0;
    int rc = is_replacement(move->entry)
                 ? renameat(move->staging, move->old, move->parent, move->name)
                 : remove_one(move->parent, move->name);
    return rc < 0 && errno != ENOENT && errno != ENOTEMPTY ? -errno : 0;
}

static int put_back(const struct move *move)
{
    if (!move->entry->host.mode || move->now.mode || move->parent < 0)
        return 0;
    int rc = rename_to_free(move->staging, move->old, move->parent, move->name);
    return rc == -ENOENT ? 0 : rc;
}

/* The folder is opened anew for each, beneath the top and through no link. */
static int act(const struct moves *moves, size_t index, int (*action)(const struct move *move))
{
    const struct ledger_entry *entry = &moves->ledger->entries[index];
    AUTO_FD parent = file_open_parent(moves->folder_fd, entry->path);
    if (parent < 0 && parent != -ENOENT && parent != -ENOTDIR && parent != -ELOOP)
        return parent;
    struct move move = {entry, moves->staging_fd, parent, path_name(entry->path)};
    staged_name(move.old, index, "old");
    staged_name(move.new, index, "new");
    int rc = parent < 0 ? 0 : file_state_at(parent, move.name, &move.now);
    return rc < 0 ? rc : action(&move);
}

/* What goes, goes from the leaves up; and what comes, from the top down. */
static int sweep(const struct moves *moves, int (*upward)(const struct move *move),
                 int (*downward)(const struct move *move), const char **path)
{
    size_t count = moves->ledger->count;
    for (size_t step = 0; step < 2 * count; step++) {
        size_t index = step < count ? count - 1 - step : step - count;
        int rc = act(moves, index, step < count ? upward : downward);
        if (rc < 0) {
            *path = moves->ledger->entries[index].path;
            return rc;
        }
    }
    *path = ".";
    return (count > SYNC_EACH_MAX ? syncfs : fsync)(moves->staging_fd) < 0 ? -errno : 0;
}

int moves_make(const struct moves *moves, const char **conflict, struct err *err)
{
    const char *path;
    int rc = sweep(moves, take_away, put_in, &path);
    *conflict = rc == -EEXIST ? path : NULL;
    return rc < 0 ? err_set(err, rc, "write %s: %s", path, strerror(-rc)) : 0;
}

int moves_undo(const struct moves *moves, struct err *err)
{
    const char *path;
    int rc = sweep(moves, take_out, put_back, &path);
    return rc < 0 ? err_set(err, rc, "restore %s: %s", path, strerror(-rc)) : 0;
}
