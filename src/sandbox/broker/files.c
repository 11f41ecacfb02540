#include "sandbox/broker/files.h"

#include "base/path.h"
#include "base/text.h"
#include "sandbox/broker/paths.h"
#include "sandbox/broker/processes.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <sys/xattr.h>
#include <unistd.h>
#include <utime.h>

#define PLAIN_MODE (S_ISVTX | ACCESSPERMS)

/* On a folder, the setgid bit only chooses the group of new files. The filters refuse setuid. */
long broker_chmod(struct call *call, int file)
{
    mode_t mode = call->rest[0] & (PLAIN_MODE | S_ISGID);
    struct stat info;
    if (fstat(file, &info) < 0)
        return -errno;
    if (S_ISLNK(info.st_mode))
        return -EOPNOTSUPP;
    if ((mode & S_ISGID) && !S_ISDIR(info.st_mode))
        return -EPERM;
    /* A private root may have no /proc. */
    char name[32];
    snprintf(name, sizeof name, "self/fd/%d", file);
    return call_result(fchmodat(call->config->tree->proc_fd, name, mode, 0));
}

long broker_chown(struct call *call, int file)
{
    return call_result(
        fchownat(file, "", (uid_t)call->rest[0], (gid_t)call->rest[1], AT_EMPTY_PATH));
}

/* No pointer means now. */
static int read_times(struct call *call, void *times, size_t size)
{
    return call->rest[0] ? call_read(call, call->rest[0], times, size) : 0;
}

long broker_utime(struct call *call, int file)
{
    struct utimbuf times;
    int rc = read_times(call, &times, sizeof times);
    return rc < 0 ? rc : call_result(utime(fd_path(file).text, call->rest[0] ? &times : NULL));
}

long broker_utimes(struct call *call, int file)
{
    struct timeval times[2];
    int rc = read_times(call, times, sizeof times);
    return rc < 0 ? rc : call_result(utimes(fd_path(file).text, call->rest[0] ? times : NULL));
}

long broker_utimensat(struct call *call, int file)
{
    struct timespec times[2];
    int rc = read_times(call, times, sizeof times);
    if (rc < 0)
        return rc;
    return call_result(utimensat(AT_FDCWD, fd_path(file).text, call->rest[0] ? times : NULL, 0));
}

static int read_attribute_name(struct call *call, char name[XATTR_NAME_MAX + 1])
{
    int rc = call_read_text(call, call->rest[0], name, XATTR_NAME_MAX + 1);
    return rc == -ENAMETOOLONG ? -ERANGE : rc;
}

/* The rest are security labels, and a file system's own settings. */
static int read_changeable_name(struct call *call, char name[XATTR_NAME_MAX + 1])
{
    int rc = read_attribute_name(call, name);
    if (rc < 0)
        return rc;
    return text_starts(name, "user.") || text_starts(name, "system.posix_acl_") ? 0 : -EOPNOTSUPP;
}

long broker_setxattr(struct call *call, int file)
{
    char name[XATTR_NAME_MAX + 1];
    size_t size = call->rest[2];
    if (size > XATTR_SIZE_MAX)
        return -E2BIG;
    AUTO_FREE char *value = mem_alloc(size + 1);
    int rc = read_changeable_name(call, name);
    if (rc == 0)
        rc = call_read(call, call->rest[1], value, size);
    if (rc < 0)
        return rc;
    return call_result(setxattr(fd_path(file).text, name, value, size, (int)call->rest[3]));
}

long broker_removexattr(struct call *call, int file)
{
    char name[XATTR_NAME_MAX + 1];
    int rc = read_changeable_name(call, name);
    return rc < 0 ? rc : call_result(removexattr(fd_path(file).text, name));
}

/* A "user." attribute is content. Of a file that is not its own, the run can read them only
 * through a descriptor, which Landlock has checked. */
long broker_getxattr(struct call *call)
{
    char name[XATTR_NAME_MAX + 1];
    int rc = read_attribute_name(call, name);
    AUTO_FD file = rc < 0 ? rc : call_open_operand(call);
    if (file < 0)
        return file;
    if (text_starts(name, "user.") && !call_owns(call, file))
        return -ENODATA;
    size_t size = call->rest[2] < XATTR_SIZE_MAX ? call->rest[2] : XATTR_SIZE_MAX;
    AUTO_FREE char *value = mem_alloc(size + 1);
    long len = call_result(getxattr(fd_path(file).text, name, value, size));
    if (len > 0 && size > 0)
        rc = call_write(call, call->rest[1], value, (size_t)len);
    return rc < 0 ? rc : len;
}

long broker_truncate(struct call *call, int file)
{
    off_t length = (off_t)call->rest[0];
    struct rlimit limit;
    struct stat info;
    if (fstat(file, &info) < 0 || prlimit(call->thread, RLIMIT_FSIZE, NULL, &limit) < 0)
        return -errno;
    /* The kernel would go by our limit, not by the caller's. */
    if (length > info.st_size && (rlim_t)length > limit.rlim_cur) {
        call_signal_member(call, call->thread, SIGXFSZ, NULL);
        return -EFBIG;
    }
    return call_result(truncate(fd_path(file).text, length));
}

static int reopen_own(struct call *call, int file, int flags)
{
    struct stat info;
    int rc = call_may_change(call, file);
    if (rc < 0)
        return rc;
    if ((flags & O_CREAT) && (flags & O_EXCL))
        return -EEXIST;
    /* Opening a FIFO would hold us. */
    if (fstat(file, &info) < 0 || !S_ISREG(info.st_mode))
        return -EINVAL;
    return (int)call_result(
        open(fd_path(file).text, (flags & ~(O_CREAT | O_NOFOLLOW)) | O_CLOEXEC, 0));
}

static int create_own(struct call *call, int their_dir_fd, const char *path, int flags)
{
    AUTO_FREE char *parent = path_parent(path);
    AUTO_FD folder = call_resolve(call, their_dir_fd, parent, true);
    int rc = call_may_change(call, folder);
    long mask = rc < 0 ? rc : call_status(call, "Umask", 8);
    if (mask < 0)
        return (int)mask;
    mode_t ours = umask((mode_t)mask);
    int fd = (int)call_result(
        openat(folder, path_name(path), flags | O_EXCL | O_CLOEXEC, call->rest[1] & PLAIN_MODE));
    umask(ours);
    return fd;
}

/* O_RDONLY with O_TRUNC, which needs no right to write from Landlock before ABI 3. */
long broker_open_truncating(struct call *call)
{
    int their_dir_fd = call->operands.fd ? (int)call->args[0] : AT_FDCWD;
    int flags = (int)call->rest[0];
    /* With O_PATH the kernel ignores O_TRUNC. */
    if (flags & O_PATH)
        return CALL_CONTINUE;
    char path[PATH_MAX];
    int rc = call_read_text(call, call->args[call->operands.path - 1], path, sizeof path);
    if (rc < 0)
        return rc;
    AUTO_FD file = call_resolve(call, their_dir_fd, path, !(flags & O_NOFOLLOW));
    AUTO_FD opened = file;
    if (file >= 0)
        opened = reopen_own(call, file, flags);
    else if (file == -ENOENT && (flags & O_CREAT))
        opened = create_own(call, their_dir_fd, path, flags);
    return opened < 0 ? opened : call_give_fd(call, opened, flags & O_CLOEXEC);
}
