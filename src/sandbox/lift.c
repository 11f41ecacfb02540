#include "sandbox/lift.h"

#include "base/clock.h"
#include "base/fd.h"
#include "base/strlist.h"
#include "base/whole_file.h"
#include "sandbox/limits/disk_notes.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define DEPTH_MAX 100

static bool may_go_on(const struct lift_order *order, uint64_t bytes)
{
    return !order->copying || order->copying(order->context, bytes);
}

static int list_names(int folder, struct strlist *names)
{
    AUTO_DIR dir = fd_open_dir(folder, ".");
    for (struct dirent *entry; dir && (entry = fd_next_entry(dir));)
        strlist_add(names, entry->d_name);
    return dir ? 0 : -errno;
}

/* Setting a time to what it is copies a file up. Nothing that the run sees has changed if this
 * fails, and afterwards there are only names left to move. */
static int copy_up(const struct lift_order *order, int parent, const char *name, int depth,
                   uint64_t *room)
{
    struct stat info;
    if (fstatat(parent, name, &info, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT ? 0 : -errno;
    uint64_t bytes = (uint64_t)info.st_blocks * 512 + DISK_ENTRY_BYTES;
    if (bytes > *room)
        return -ENOSPC;
    *room -= bytes;
    if (!may_go_on(order, bytes))
        return -EINTR;
    struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, info.st_mtim};
    if (utimensat(parent, name, times, AT_SYMLINK_NOFOLLOW) < 0 || depth > DEPTH_MAX)
        return -EXDEV;
    if (!S_ISDIR(info.st_mode))
        return 0;
    AUTO_STRLIST names = {0};
    AUTO_FD folder = fd_open_beneath(parent, name, O_PATH | O_DIRECTORY, 0);
    int rc = folder < 0 ? folder : list_names(folder, &names);
    for (size_t i = 0; rc == 0 && i < names.count; i++)
        rc = copy_up(order, folder, names.items[i], depth + 1, room);
    return rc;
}

static int move(const struct lift_order *order, int from, const char *name, int to,
                const char *new_name, int depth);

static int move_contents(const struct lift_order *order, int from, int to, int depth)
{
    AUTO_STRLIST names = {0};
    int rc = depth > DEPTH_MAX ? -EXDEV : list_names(from, &names);
    for (size_t i = 0; rc == 0 && i < names.count; i++)
        rc = move(order, from, names.items[i], to, names.items[i], depth + 1);
    return rc;
}

/* Into a folder that is there already, if we are taking back a move that failed. */
static int move_folder(const struct lift_order *order, int from, const char *name, int to,
                       const char *new_name, int depth)
{
    struct stat info;
    AUTO_FD old = fd_open_beneath(from, name, O_RDONLY | O_DIRECTORY, 0);
    if (old < 0 || fstat(old, &info) < 0 || fchmod(old, S_IRWXU) < 0 ||
        (mkdirat(to, new_name, S_IRWXU) < 0 && errno != EEXIST))
        return -errno;
    AUTO_FD made = fd_open_beneath(to, new_name, O_RDONLY | O_DIRECTORY, 0);
    int rc = made < 0 ? made : move_contents(order, old, made, depth);
    if (rc == 0 && unlinkat(from, name, AT_REMOVEDIR) < 0)
        rc = -errno;
    fchmod(old, info.st_mode & ALLPERMS);
    fchmod(made, info.st_mode & ALLPERMS);
    futimens(made, (struct timespec[]){info.st_atim, info.st_mtim});
    return rc;
}

static int move(const struct lift_order *order, int from, const char *name, int to,
                const char *new_name, int depth)
{
    /* Only so that the watchdog gets its turns: this must not stop halfway. */
    may_go_on(order, 0);
    if (renameat2(from, name, to, new_name, RENAME_NOREPLACE) == 0 || errno == ENOENT)
        return 0;
    return move_folder(order, from, name, to, new_name, depth);
}

int lift_folder(const struct lift_order *order, int folder, const char *name)
{
    struct stat info;
    if (fstatat(folder, name, &info, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISDIR(info.st_mode))
        return 0;
    AUTO_FREE char *aside = mem_printf(WHOLE_FILE_PREFIX "%" PRIu64, clock_us());
    int rc = 0;
    if (renameat2(folder, name, folder, aside, RENAME_NOREPLACE) < 0) {
        if (errno != EXDEV)
            return 0;
        uint64_t room = order->max_bytes;
        if ((rc = copy_up(order, folder, name, 0, &room)) < 0)
            return rc;
        rc = move_folder(order, folder, name, folder, aside, 0);
    }
    int back = move(order, folder, aside, folder, name, 0);
    return rc < 0 ? rc : back;
}
