#include "session/folder_undo/restore.h"

#include "base/fd.h"
#include "base/path.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <search.h>
#include <string.h>
#include <unistd.h>

struct restore {
    struct picture_walk *walk;
    const struct workspace *workspace;
    struct restore_notes *notes;
    uid_t owner; /* of the origin */
    void *twins; /* a name that is there, for each file that had several */
};

struct twin {
    ino_t of; /* first, as it is the key */
    char path[];
};

static const char *where(const struct restore *restore)
{
    return buf_text(&restore->walk->path);
}

/* In an overlay, what differs and was not touched is the host's own doing. */
static bool is_untouched(const struct restore *restore)
{
    return origin_is_untouched(&restore->workspace->origin, where(restore));
}

static int note_unrestored(struct restore *restore)
{
    if (!restore->notes->unrestored++)
        restore->notes->first = mem_strdup(where(restore));
    return 0;
}

static int act(const struct restore *restore, bool as_run)
{
    return workspace_act_as_run(restore->workspace->settings, as_run);
}

static bool is_same_kind(int fd, const struct picture *then)
{
    struct stat now;
    char target[PATH_MAX] = "";
    if (fstatat(fd, then->name, &now, AT_SYMLINK_NOFOLLOW) < 0 ||
        ((now.st_mode ^ then->mode) & S_IFMT))
        return false;
    if (then->target)
        return readlinkat(fd, then->name, target, sizeof target - 1) > 0 &&
               strcmp(target, then->target) == 0;
    /* Writing in place would change its other names too. */
    return !S_ISREG(now.st_mode) || (now.st_nlink == 1 && !then->twin_of) ||
           now.st_ino == then->inode;
}

static int remove_newcomers(struct restore *restore, int fd, const struct picture *folder)
{
    AUTO_STRLIST names = {0};
    int rc = picture_walk_list(fd, &names);
    for (size_t i = 0; rc == 0 && i < names.count; i++) {
        const struct picture *then = picture_find(folder, names.items[i]);
        size_t len = picture_walk_enter(restore->walk, names.items[i]);
        if (!(then && is_same_kind(fd, then)) && !is_untouched(restore) &&
            (rc = act(restore, true)) == 0)
            rc = fd_remove_tree(fd, names.items[i]);
        act(restore, false);
        if (rc == 0)
            buf_truncate(&restore->walk->path, len);
    }
    return rc;
}

static int compare_twins(const void *one, const void *other)
{
    return memcmp(one, other, sizeof(ino_t));
}

static void note_twin(struct restore *restore, const struct picture *file)
{
    size_t size = strlen(where(restore)) + 1;
    struct twin *twin = mem_alloc(sizeof *twin + size);
    twin->of = file->twin_of;
    memcpy(twin->path, where(restore), size);
    struct twin **listed = tsearch(twin, &restore->twins, compare_twins);
    if (!listed || *listed != twin)
        free(twin);
}

/* Gives a file that is gone its name beside the one that its twin has. */
static bool link_to_twin(struct restore *restore, int fd, const struct picture *file)
{
    struct twin **twin =
        file->twin_of ? tfind(&file->twin_of, &restore->twins, compare_twins) : NULL;
    if (!twin || act(restore, true) < 0)
        return false;
    AUTO_FD parent = workspace_open_parent(restore->workspace, (*twin)->path, NULL);
    bool is_linked =
        parent >= 0 && linkat(parent, path_name((*twin)->path), fd, file->name, 0) == 0;
    act(restore, false);
    return is_linked;
}

/* A socket is nothing without its process, and stays gone. */
static int make_again(const struct restore *restore, int fd, const struct picture *then)
{
    mode_t mode = S_ISFIFO(then->mode) ? then->mode & ACCESSPERMS : S_IRUSR | S_IWUSR;
    int rc = act(restore, true);
    if (rc == 0 && (S_ISDIR(then->mode)   ? mkdirat(fd, then->name, S_IRWXU)
                    : S_ISLNK(then->mode) ? symlinkat(then->target, fd, then->name)
                    : S_ISREG(then->mode) || S_ISFIFO(then->mode)
                        ? mknodat(fd, then->name, (then->mode & S_IFMT) | mode, 0)
                        : 0) < 0)
        rc = -errno;
    act(restore, false);
    return rc;
}

/* A run can't make a setuid or setgid file, and nor do we for it. */
static int restore_attributes(int fd, const struct picture *then)
{
    struct stat now;
    mode_t mode = then->mode & (S_ISDIR(then->mode) ? ALLPERMS : ACCESSPERMS);
    struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, then->modified};
    if (fstat(fd, &now) < 0 || ((now.st_mode & ALLPERMS) != mode && fchmod(fd, mode) < 0) ||
        (!picture_same_time(now.st_mtim, then->modified) && futimens(fd, times) < 0))
        return -errno;
    return 0;
}

/* We may be root, so it must be one that the run could have read itself. */
static int open_original(const struct restore *restore, int origin_fd, const struct picture *file,
                         struct stat *info)
{
    AUTO_FD fd = fd_open_beneath(origin_fd, file->name, O_RDONLY, 0);
    bool is_fit = fd >= 0 && fstat(fd, info) == 0 && S_ISREG(info->st_mode) &&
                  (info->st_uid == restore->owner || (info->st_mode & S_IROTH));
    return is_fit ? fd_take(&fd) : -ENOENT;
}

static int write_file(struct restore *restore, int fd, int origin_fd, struct picture *file,
                      bool exists)
{
    struct stat info = {0};
    AUTO_FD original = file->copy ? -1 : open_original(restore, origin_fd, file, &info);
    if (!file->copy && original < 0)
        return note_unrestored(restore);
    if (!file->copy &&
        (info.st_size != file->size || !picture_same_time(info.st_mtim, file->modified)))
        note_unrestored(restore);
    int rc = exists || link_to_twin(restore, fd, file) ? 0 : make_again(restore, fd, file);
    AUTO_FD target =
        rc < 0 ? rc : workspace_open_as_owner(restore->workspace, fd, file->name, O_WRONLY);
    if (target < 0)
        return target;
    rc = file->copy ? copies_write(restore->walk->copies, file->copy, target)
                    : copies_transfer(original, 0, info.st_size, target);
    if (rc < 0 || (rc = restore_attributes(target, file)) < 0)
        return rc;
    if (fstat(target, &info) < 0)
        return -errno;
    file->inode = info.st_ino;
    file->changed =
        picture_is_later(workspace_now(), file->modified) ? info.st_ctim : (struct timespec){0};
    restore->notes->written_bytes += (uint64_t)info.st_blocks * 512;
    if (file->twin_of)
        note_twin(restore, file);
    if (file->open_as && file->open_as != info.st_ino)
        strlist_push(&restore->notes->moved, mem_printf("%lu:%s/%s", (unsigned long)file->open_as,
                                                        restore->workspace->path, where(restore)));
    return 0;
}

static bool is_unchanged(const struct picture *file, const struct stat *now)
{
    bool has_moved = file->open_as && file->open_as != file->inode;
    return !file->is_written && !has_moved && now->st_ino == file->inode &&
           now->st_size == file->size && now->st_mode == file->mode &&
           picture_same_time(now->st_mtim, file->modified) &&
           picture_same_time(now->st_ctim, file->changed);
}

/* A walk along the picture. `folder`, which may be NULL, comes before each of a folder's names. */
struct pass {
    bool is_last;
    int (*folder)(struct restore *restore, int fd, const struct picture *folder);
    int (*name)(struct restore *restore, int fd, int origin_fd, struct picture *then);
};

static int pass_through(struct restore *restore, const struct pass *pass, int parent,
                        struct picture *folder)
{
    if (folder->is_closed)
        return 0;
    int rc = folder->is_unread ? picture_recall(restore->walk, folder) : 0;
    if (rc == -ENOENT || rc == -ENOTDIR || rc == -ELOOP)
        return pass->is_last ? note_unrestored(restore) : 0;
    if (rc < 0)
        return rc;
    AUTO_FD fd =
        workspace_open_as_owner(restore->workspace, parent, folder->name, O_RDONLY | O_DIRECTORY);
    AUTO_FD origin_fd = origin_open(&restore->workspace->origin, where(restore));
    rc = fd < 0 ? fd : pass->folder ? pass->folder(restore, fd, folder) : 0;
    for (size_t i = 0; rc == 0 && i < folder->count; i++) {
        size_t len = picture_walk_enter(restore->walk, folder->children[i].name);
        if ((rc = pass->name(restore, fd, origin_fd, &folder->children[i])) > 0)
            rc = pass_through(restore, pass, fd, &folder->children[i]);
        if (rc == 0)
            buf_truncate(&restore->walk->path, len);
    }
    return rc < 0 || !pass->is_last ? rc : restore_attributes(fd, folder);
}

/* Each of these three returns 1 for a folder that is to be entered. */

static int shrink(struct restore *restore, int fd, int origin_fd, struct picture *then)
{
    (void)origin_fd;
    struct stat now;
    if (fstatat(fd, then->name, &now, AT_SYMLINK_NOFOLLOW) < 0)
        return 0;
    if (S_ISDIR(then->mode))
        return !is_untouched(restore);
    if (!then->copy || now.st_size <= then->size)
        return 0;
    AUTO_FD file = workspace_open_as_owner(restore->workspace, fd, then->name, O_WRONLY);
    return file < 0 ? file : ftruncate(file, then->size) < 0 ? -errno : 0;
}

static int find_twins(struct restore *restore, int fd, int origin_fd, struct picture *then)
{
    (void)origin_fd;
    struct stat now;
    bool exists = (then->twin_of || S_ISDIR(then->mode)) &&
                  fstatat(fd, then->name, &now, AT_SYMLINK_NOFOLLOW) == 0;
    if (exists && then->twin_of)
        note_twin(restore, then);
    return exists && S_ISDIR(then->mode);
}

static int bring_back(struct restore *restore, int fd, int origin_fd, struct picture *then)
{
    struct stat now;
    bool exists = fstatat(fd, then->name, &now, AT_SYMLINK_NOFOLLOW) == 0;
    if (exists && ((S_ISREG(then->mode) && is_unchanged(then, &now)) || is_untouched(restore)))
        return 0;
    if (S_ISREG(then->mode))
        return write_file(restore, fd, origin_fd, then, exists);
    int rc = exists ? 0 : make_again(restore, fd, then);
    struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, then->modified};
    if (rc == 0 && !exists && !S_ISDIR(then->mode))
        utimensat(fd, then->name, times, AT_SYMLINK_NOFOLLOW);
    return rc < 0 ? rc : S_ISDIR(then->mode);
}

int restore_clear(struct picture_walk *walk, struct picture *top, struct restore_notes *notes)
{
    static const struct pass clearing = {false, remove_newcomers, shrink};
    struct restore restore = {walk, walk->workspace, notes};
    return is_untouched(&restore) ? 0 : pass_through(&restore, &clearing, walk->workspace->fd, top);
}

int restore_fill(struct picture_walk *walk, struct picture *top, struct restore_notes *notes)
{
    static const struct pass finding = {false, NULL, find_twins},
                             filling = {true, NULL, bring_back};
    const char *origin = walk->workspace->origin.folder;
    struct stat info = {0};
    if (origin && stat(origin, &info) < 0)
        return -errno;
    struct restore restore = {walk, walk->workspace, notes, info.st_uid};
    int rc = top->has_twins ? pass_through(&restore, &finding, walk->workspace->fd, top) : 0;
    if (rc == 0 && !is_untouched(&restore))
        rc = pass_through(&restore, &filling, walk->workspace->fd, top);
    tdestroy(restore.twins, free);
    return rc;
}
