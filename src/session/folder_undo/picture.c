#include "session/folder_undo/picture.h"

#include "base/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define NAMES_MAX 1000000
/* Pictures are in the engine's memory, and a session's own code decides what these hold. */
#define OWN_NAMES_MAX 100000
#define BYTES_OF_NAME 256
/* A walk holds two descriptors for each. */
#define DEPTH_MAX 100

size_t picture_walk_enter(struct picture_walk *walk, const char *name)
{
    size_t len = walk->path.len;
    buf_printf(&walk->path, "%s%s", len ? "/" : "", name);
    return len;
}

int picture_walk_list(int folder, struct strlist *names)
{
    AUTO_DIR dir = fd_open_dir(folder, ".");
    for (struct dirent *entry; dir && (errno = 0, entry = fd_next_entry(dir));) {
        if (names->count == NAMES_MAX)
            return -E2BIG;
        strlist_add(names, entry->d_name);
    }
    int rc = -errno;
    strlist_sort(names);
    return rc;
}

bool picture_same_time(struct timespec left, struct timespec right)
{
    return left.tv_sec == right.tv_sec && left.tv_nsec == right.tv_nsec;
}

bool picture_is_later(struct timespec left, struct timespec right)
{
    return left.tv_sec != right.tv_sec ? left.tv_sec > right.tv_sec : left.tv_nsec > right.tv_nsec;
}

/* Adds a name to a folder that has room for it. NULL if it is gone. */
static struct picture *add_child(struct picture *folder, int fd, const char *name,
                                 struct stat *info)
{
    char target[PATH_MAX] = "";
    if (fstatat(fd, name, info, AT_SYMLINK_NOFOLLOW) < 0 ||
        (S_ISLNK(info->st_mode) && readlinkat(fd, name, target, sizeof target - 1) < 0))
        return NULL;
    struct picture *child = &folder->children[folder->count++];
    *child = (struct picture){mem_strdup(name),
                              info->st_mode,
                              info->st_size,
                              info->st_mtim,
                              info->st_ctim,
                              info->st_ino,
                              .target = target[0] ? mem_strdup(target) : NULL};
    return child;
}

static bool has_too_many(struct picture_walk *walk, size_t more)
{
    return (walk->names += more) > (walk->workspace->origin.folder ? NAMES_MAX : OWN_NAMES_MAX);
}

static int list_for(struct picture_walk *walk, struct picture *folder, int fd,
                    struct strlist *names)
{
    int rc = picture_walk_list(fd, names);
    if (rc == 0 && has_too_many(walk, names->count))
        return -E2BIG;
    folder->children = mem_resize(NULL, names->count + 1, sizeof *folder->children);
    return rc;
}

/* A file keeps its stamps when its folder is renamed, so they alone don't say where it came from.
 */
static bool is_as_in_origin(const struct picture_walk *walk, int origin_fd,
                            const struct picture *file)
{
    struct stat there;
    return !picture_is_later(file->changed, walk->began) && origin_fd >= 0 &&
           fstatat(origin_fd, file->name, &there, AT_SYMLINK_NOFOLLOW) == 0 &&
           S_ISREG(there.st_mode) && there.st_size == file->size &&
           picture_same_time(there.st_mtim, file->modified) &&
           !origin_hides(&walk->workspace->origin, buf_text(&walk->path));
}

static int take_file(struct picture_walk *walk, int fd, int origin_fd, const struct stat *info,
                     struct picture *file)
{
    char number[24];
    snprintf(number, sizeof number, "%lu", (unsigned long)info->st_ino);
    file->is_written = strlist_has(walk->writing, number);
    file->open_as = file->is_written || strlist_has(walk->reading, number) ? info->st_ino : 0;
    file->twin_of = info->st_nlink > 1 && !walk->workspace->origin.folder ? info->st_ino : 0;
    walk->has_twins |= file->twin_of != 0;
    if (!file->is_written &&
        (is_as_in_origin(walk, origin_fd, file) || (file->copy = copies_find(walk->copies, info))))
        return 0;
    /* Stamps are coarse, and a write within the same tick would leave no trace. */
    bool has_settled = picture_is_later(walk->now, file->changed);
    if (!has_settled)
        file->changed = (struct timespec){0};
    AUTO_FD source = workspace_open_as_owner(walk->workspace, fd, file->name, O_RDONLY);
    if (source == -EACCES && origin_is_untouched(&walk->workspace->origin, buf_text(&walk->path)))
        return 0;
    return source < 0 ? source
                      : copies_add(walk->copies, source, info, has_settled && !file->is_written,
                                   &file->copy);
}

static int take_folder(struct picture_walk *walk, int parent, struct picture *folder, int depth);

static int take_children(struct picture_walk *walk, int fd, struct picture *folder, int depth)
{
    AUTO_STRLIST names = {0};
    AUTO_FD origin_fd = origin_open(&walk->workspace->origin, buf_text(&walk->path));
    int rc = list_for(walk, folder, fd, &names);
    for (size_t i = 0; rc == 0 && i < names.count; i++) {
        struct stat info;
        size_t len = picture_walk_enter(walk, names.items[i]);
        struct picture *child = add_child(folder, fd, names.items[i], &info);
        rc = !child                  ? -errno
             : S_ISDIR(info.st_mode) ? take_folder(walk, fd, child, depth + 1)
             : S_ISREG(info.st_mode) ? take_file(walk, fd, origin_fd, &info, child)
             : child->target && has_too_many(walk, strlen(child->target) / BYTES_OF_NAME) ? -E2BIG
                                                                                          : 0;
        /* A background process is at work. */
        if (rc == -ENOENT && child)
            picture_free(&folder->children[--folder->count], walk->copies);
        if (rc == 0 || rc == -ENOENT)
            buf_truncate(&walk->path, len);
        rc = rc == -ENOENT ? 0 : rc;
    }
    return rc;
}

static int take_folder(struct picture_walk *walk, int parent, struct picture *folder, int depth)
{
    if (depth > DEPTH_MAX || walk->path.len >= PATH_MAX / 2)
        return -ENAMETOOLONG;
    if ((folder->is_unread = origin_is_untouched(&walk->workspace->origin, buf_text(&walk->path))))
        return 0;
    AUTO_FD fd =
        workspace_open_as_owner(walk->workspace, parent, folder->name, O_RDONLY | O_DIRECTORY);
    if (fd < 0)
        return (folder->is_closed = fd == -EACCES) ? 0 : fd;
    int rc = take_children(walk, fd, folder, depth);
    if ((folder->mode & S_IRWXU) != S_IRWXU)
        fchmod(fd, folder->mode);
    return rc;
}

int picture_take(struct picture_walk *walk, struct picture *top)
{
    struct stat info;
    if (fstat(walk->workspace->fd, &info) < 0)
        return -errno;
    *top = (struct picture){mem_strdup("."), info.st_mode, .modified = info.st_mtim};
    walk->now = workspace_now();
    int rc = take_folder(walk, walk->workspace->fd, top, 0);
    top->has_twins = walk->has_twins;
    return rc;
}

int picture_recall(struct picture_walk *walk, struct picture *folder)
{
    const struct origin *origin = &walk->workspace->origin;
    AUTO_STRLIST names = {0};
    AUTO_FD fd = origin_open(origin, buf_text(&walk->path));
    if (fd < 0)
        return fd;
    int rc = list_for(walk, folder, fd, &names);
    for (size_t i = 0; rc == 0 && i < names.count; i++) {
        struct stat info;
        size_t len = picture_walk_enter(walk, names.items[i]);
        struct picture *child = origin_hides(origin, buf_text(&walk->path))
                                    ? NULL
                                    : add_child(folder, fd, names.items[i], &info);
        if (child)
            child->is_unread = S_ISDIR(info.st_mode);
        buf_truncate(&walk->path, len);
    }
    if (rc < 0)
        free(mem_take(&folder->children));
    folder->is_unread = rc < 0;
    return rc;
}

static int compare_name(const void *name, const void *picture)
{
    return strcmp(name, ((const struct picture *)picture)->name);
}

struct picture *picture_find(const struct picture *folder, const char *name)
{
    return bsearch(name, folder->children, folder->count, sizeof *folder->children, compare_name);
}

void picture_free(struct picture *picture, struct copies *copies)
{
    for (size_t i = 0; i < picture->count; i++)
        picture_free(&picture->children[i], copies);
    copies_release(copies, picture->copy);
    free(picture->children);
    free(picture->target);
    free(picture->name);
}
