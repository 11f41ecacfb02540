#include "changeset/file_state.h"

#include "base/fd.h"
#include "base/path.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/sendfile.h>
#include <unistd.h>

static int64_t nanoseconds(struct timespec time)
{
    /* A run can set any time at all, and only sameness matters for those. */
    return (int64_t)((uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec);
}

struct file_state file_state_of(const struct stat *info)
{
    return (struct file_state){info->st_mode, (int64_t)info->st_ino, info->st_size,
                               nanoseconds(info->st_mtim), nanoseconds(info->st_ctim)};
}

static int open_place(int top, const char *path)
{
    int fd = fd_open_beneath(top, path, O_PATH | O_NOFOLLOW, 0);
    return fd == -ENOENT || fd == -ENOTDIR || fd == -ELOOP ? -ESTALE : fd;
}

int file_refuse_unsteady(const char *path, struct err *err)
{
    return err_refuse(err, ERR_BUSY, "%s is still being changed in the sandbox", path);
}

int file_state_at(int top, const char *path, struct file_state *state)
{
    *state = (struct file_state){0};
    AUTO_FD fd = open_place(top, path);
    if (fd < 0)
        return fd == -ESTALE ? 0 : fd;
    struct stat info;
    if (fstat(fd, &info) < 0)
        return -errno;
    *state = file_state_of(&info);
    return 0;
}

bool file_state_alike(const struct file_state *one, const struct file_state *other)
{
    if (S_ISDIR(one->mode) && S_ISDIR(other->mode))
        return true;
    return one->mode == other->mode && one->inode == other->inode && one->size == other->size &&
           one->modified_ns == other->modified_ns;
}

bool file_state_same(const struct file_state *one, const struct file_state *other)
{
    return file_state_alike(one, other) &&
           (S_ISDIR(one->mode) || one->changed_ns == other->changed_ns);
}

/* `rights` are written as those of others. */
static bool owner_lacks(const struct stat *info, int folder_fd, mode_t rights)
{
    bool group_has = (info->st_mode >> 3 & rights) == rights;
    bool others_have = (info->st_mode & rights) == rights;
    struct stat top;
    if ((group_has && others_have) || geteuid() != 0)
        return false;
    return fstat(folder_fd, &top) < 0 ||
           !(info->st_uid == top.st_uid || (info->st_gid == top.st_gid ? group_has : others_have));
}

bool file_is_foreign(const struct stat *info, int folder_fd)
{
    return owner_lacks(info, folder_fd, S_ISDIR(info->st_mode) ? S_IROTH | S_IXOTH : S_IROTH);
}

bool file_is_foreign_to_write(const struct stat *info, int folder_fd)
{
    return info->st_uid != 0 && owner_lacks(info, folder_fd, S_IWOTH);
}

int file_open_parent(int top, const char *path)
{
    AUTO_FREE char *parent = path_parent(path);
    return fd_open_beneath(top, parent, O_PATH | O_DIRECTORY, 0);
}

#define LINK_SIZE 32

static const char *link_to(char link[LINK_SIZE], int fd)
{
    snprintf(link, LINK_SIZE, "/proc/self/fd/%d", fd);
    return link;
}

/* Its type is known before it is opened, since opening a device may do something. */
int file_open(int top, const char *path, bool is_ours)
{
    AUTO_FD place = open_place(top, path);
    struct stat info;
    if (place < 0 || fstat(place, &info) < 0)
        return place < 0 ? place : -errno;
    if (!S_ISREG(info.st_mode))
        return -ESTALE;
    char link[LINK_SIZE];
    int fd = open(link_to(link, place), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd >= 0 || errno != EACCES || !is_ours || chmod(link, S_IRUSR) < 0)
        return fd < 0 ? -errno : fd;
    fd = open(link, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    int rc = fd < 0 ? -errno : fd;
    chmod(link, info.st_mode & 0777);
    return rc;
}

int file_read(int top, const char *path, const struct file_state *state, bool is_ours,
              struct buf *into)
{
    AUTO_FD fd = S_ISLNK(state->mode) ? open_place(top, path) : file_open(top, path, is_ours);
    if (fd < 0 || !S_ISLNK(state->mode))
        return fd < 0 ? fd : fd_read_all(fd, into);
    char target[PATH_MAX];
    ssize_t len = readlinkat(fd, "", target, sizeof target);
    return len < 0 ? -ESTALE : buf_add(into, target, (size_t)len);
}

/* copy_file_range() shares blocks where a file system can, but does not cross to another. */
static int copy_range(int from, int to, off_t at, off_t end)
{
    while (at < end) {
        off_t out = at;
        ssize_t len = copy_file_range(from, &at, to, &out, (size_t)(end - at), 0);
        if (len < 0 && lseek(to, at, SEEK_SET) >= 0)
            len = sendfile(to, from, &at, (size_t)(end - at));
        if (len <= 0)
            return len < 0 ? -errno : 0;
    }
    return 0;
}

int file_copy(int from, int to, const struct stat *info)
{
    if (info->st_blocks * 512 >= info->st_size)
        return copy_range(from, to, 0, info->st_size);
    for (off_t at, end = 0; end < info->st_size;) {
        if ((at = lseek(from, end, SEEK_DATA)) < 0 && errno == ENXIO)
            break;
        end = at < 0 ? -1 : lseek(from, at, SEEK_HOLE);
        int rc = end < 0 ? -errno : copy_range(from, to, at, end);
        if (rc < 0)
            return rc;
    }
    return ftruncate(to, info->st_size) < 0 ? -errno : 0;
}

void file_unlock_folder(int parent, const char *name, mode_t rights)
{
    AUTO_FD place = openat(parent, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    struct stat info;
    char link[LINK_SIZE];
    if (place >= 0 && fstat(place, &info) == 0 && (info.st_mode & rights) != rights)
        chmod(link_to(link, place), (info.st_mode & 0777) | rights);
}
