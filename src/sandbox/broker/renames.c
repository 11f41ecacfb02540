#include "sandbox/broker/renames.h"

#include "base/path.h"
#include "base/whole_file.h"
#include "sandbox/broker/paths.h"
#include "sandbox/limits/disk_notes.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define DEPTH_MAX 100

/* A name in a folder of the overlay. */
struct place {
    int folder;
    char name[NAME_MAX + 1];
};

static void place_close(struct place *place)
{
    fd_close(&place->folder);
}

static bool is_in_overlay(const struct call *call, int fd)
{
    struct statx top, info;
    return statx(AT_FDCWD, call->config->overlay, 0, STATX_MNT_ID, &top) == 0 &&
           statx(fd, "", AT_EMPTY_PATH, STATX_MNT_ID, &info) == 0 &&
           (info.stx_mask & STATX_MNT_ID) && info.stx_mnt_id == top.stx_mnt_id;
}

static bool find_place(struct call *call, int their_fd, uint64_t address, struct place *place)
{
    char path[PATH_MAX];
    if (call_read_text(call, address, path, sizeof path) < 0)
        return false;
    for (size_t len = strlen(path); len > 0 && path[len - 1] == '/';)
        path[--len] = '\0';
    const char *name = path_name(path);
    if (strlen(name) > NAME_MAX || !path_is_plain(name))
        return false;
    memcpy(place->name, name, strlen(name) + 1);
    AUTO_FREE char *parent = mem_printf("%.*s.", (int)(name - path), path);
    place->folder = call_resolve(call, their_fd, parent, true);
    return place->folder >= 0 && is_in_overlay(call, place->folder);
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
static int copy_up(const struct call *call, int parent, const char *name, int depth, uint64_t *room)
{
    struct stat info;
    if (fstatat(parent, name, &info, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT ? 0 : -errno;
    uint64_t bytes = (uint64_t)info.st_blocks * 512 + DISK_ENTRY_BYTES;
    if (bytes > *room)
        return -ENOSPC;
    *room -= bytes;
    if (!call->config->copying(call->config->context, bytes))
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
        rc = copy_up(call, folder, names.items[i], depth + 1, room);
    return rc;
}

static int move(const struct call *call, int from, const char *name, int to, const char *new_name,
                int depth);

static int move_contents(const struct call *call, int from, int to, int depth)
{
    AUTO_STRLIST names = {0};
    int rc = depth > DEPTH_MAX ? -EXDEV : list_names(from, &names);
    for (size_t i = 0; rc == 0 && i < names.count; i++)
        rc = move(call, from, names.items[i], to, names.items[i], depth + 1);
    return rc;
}

/* Into a folder that is there already, if we are taking back a move that failed. */
static int move_folder(const struct call *call, int from, const char *name, int to,
                       const char *new_name, int depth)
{
    struct stat info;
    AUTO_FD old = fd_open_beneath(from, name, O_RDONLY | O_DIRECTORY, 0);
    if (old < 0 || fstat(old, &info) < 0 || fchmod(old, S_IRWXU) < 0 ||
        (mkdirat(to, new_name, S_IRWXU) < 0 && errno != EEXIST))
        return -errno;
    AUTO_FD made = fd_open_beneath(to, new_name, O_RDONLY | O_DIRECTORY, 0);
    int rc = made < 0 ? made : move_contents(call, old, made, depth);
    if (rc == 0 && unlinkat(from, name, AT_REMOVEDIR) < 0)
        rc = -errno;
    fchmod(old, info.st_mode & ALLPERMS);
    fchmod(made, info.st_mode & ALLPERMS);
    futimens(made, (struct timespec[]){info.st_atim, info.st_mtim});
    return rc;
}

static int move(const struct call *call, int from, const char *name, int to, const char *new_name,
                int depth)
{
    /* Only so that the watchdog gets its turns: this must not stop halfway. */
    call->config->copying(call->config->context, 0);
    if (renameat2(from, name, to, new_name, RENAME_NOREPLACE) == 0 || errno == ENOENT)
        return 0;
    return move_folder(call, from, name, to, new_name, depth);
}

/* A failure that the kernel is about to meet too is left for it to tell. */
static int lift(const struct call *call, const struct place *place)
{
    struct stat info;
    if (fstatat(place->folder, place->name, &info, AT_SYMLINK_NOFOLLOW) < 0 ||
        !S_ISDIR(info.st_mode))
        return 0;
    AUTO_FREE char *aside = mem_printf(WHOLE_FILE_PREFIX "%" PRIx64, call->id);
    int folder = place->folder, rc = 0;
    if (renameat2(folder, place->name, folder, aside, RENAME_NOREPLACE) < 0) {
        if (errno != EXDEV)
            return 0;
        uint64_t room = call->config->copy_max_bytes;
        if ((rc = copy_up(call, folder, place->name, 0, &room)) < 0)
            return rc;
        rc = move_folder(call, folder, place->name, folder, aside, 0);
    }
    int back = move(call, folder, aside, folder, place->name, 0);
    return rc < 0 ? rc : back;
}

static long prepare(struct call *call, const __u64 operands[4], unsigned flags)
{
    CLEANUP(place_close) struct place old = {-1};
    CLEANUP(place_close) struct place new = {-1};
    if (!find_place(call, (int)operands[0], operands[1], &old) ||
        !find_place(call, (int)operands[2], operands[3], &new))
        return CALL_CONTINUE;
    int rc = lift(call, &old);
    if (rc == 0 && (flags & RENAME_EXCHANGE))
        rc = lift(call, &new);
    return rc < 0 ? rc : CALL_CONTINUE;
}

long broker_rename_paths(struct call *call)
{
    const __u64 operands[] = {(__u64)AT_FDCWD, call->args[0], (__u64)AT_FDCWD, call->args[1]};
    return prepare(call, operands, 0);
}

long broker_rename_at(struct call *call)
{
    return prepare(call, call->args, call->number == SYS_renameat2 ? (unsigned)call->args[4] : 0);
}
