#include "sandbox/broker/devices.h"

#include "sandbox/broker/abstract.h"
#include "sandbox/broker/names.h"
#include "sandbox/broker/paths.h"
#include "sandbox/broker/proc_files.h"
#include "sandbox/broker/processes.h"
#include "sandbox/broker/requests.h"

#include <fcntl.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <linux/random.h>
#include <linux/sockios.h>
#include <stdio.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define INOTIFY_MAX 8

struct inotify_instances {
    struct {
        int fd;
        int their_fd;
        pid_t process;
    } ring[INOTIFY_MAX];
    size_t count;
};

struct inotify_instances *inotify_instances_new(void)
{
    return mem_alloc(sizeof(struct inotify_instances));
}

/* These only ask, or need a descriptor that is open for writing. */
static const unsigned harmless_ioctls[] = {
    FS_IOC_GETFLAGS, FS_IOC_GETVERSION, FS_IOC_FSGETXATTR, FS_IOC_FIEMAP, FIGETBSZ,
    FICLONE,         FICLONERANGE,      SIOCATMARK,        RNDGETENTCNT,
};

static int open_own_for_ioctl(struct call *call)
{
    struct stat info;
    AUTO_FD file = call_open_operand(call);
    int rc = call_may_change(call, file);
    if (rc < 0)
        return rc;
    if (fstat(file, &info) < 0 || !(S_ISREG(info.st_mode) || S_ISDIR(info.st_mode)))
        return -ENOTTY;
    return (int)call_result(open(fd_path(file).text, O_RDONLY | O_NONBLOCK | O_CLOEXEC));
}

static long set_flags(struct call *call)
{
    int flags;
    AUTO_FD file = open_own_for_ioctl(call);
    int rc = file < 0 ? file : call_read(call, call->args[2], &flags, sizeof flags);
    return rc < 0 ? rc : call_result(ioctl(file, FS_IOC_SETFLAGS, &flags));
}

static long set_extended_flags(struct call *call)
{
    struct fsxattr wanted, now;
    AUTO_FD file = open_own_for_ioctl(call);
    int rc = file < 0 ? file : call_read(call, call->args[2], &wanted, sizeof wanted);
    if (rc < 0)
        return rc;
    if (ioctl(file, FS_IOC_FSGETXATTR, &now) < 0)
        return -errno;
    /* Another project has another quota. */
    if (wanted.fsx_projid != now.fsx_projid)
        return -EPERM;
    return call_result(ioctl(file, FS_IOC_FSSETXATTR, &wanted));
}

/* The run can't be granted /dev/pts, where the user's own terminals are. */
static long open_pty_peer(struct call *call)
{
    int master = (int)call->args[0], flags = (int)call->args[2];
    long index = call_fd_info(call, master, "tty-index", 10);
    if (index < 0)
        return index == -EBADF ? index : -ENOTTY;
    char path[32];
    snprintf(path, sizeof path, "/dev/pts/%ld", index);
    AUTO_FD peer = open(path, (flags & (O_ACCMODE | O_NONBLOCK)) | O_NOCTTY | O_CLOEXEC);
    if (peer < 0)
        return -errno;
    /* While we hold this end, the number can't pass to another terminal. Had it passed before, the
     * caller would no longer have its master. */
    if (call_fd_info(call, master, "tty-index", 10) != index)
        return -EIO;
    return call_give_fd(call, peer, flags & O_CLOEXEC);
}

long broker_ioctl(struct call *call)
{
    unsigned request = (unsigned)call->args[1];
    for (size_t i = 0; i < COUNT_OF(harmless_ioctls); i++)
        if (request == harmless_ioctls[i])
            return CALL_CONTINUE;
    switch (request) {
    case FS_IOC_SETFLAGS:
        return set_flags(call);
    case FS_IOC_FSSETXATTR:
        return set_extended_flags(call);
    case TIOCGPTPEER:
        return open_pty_peer(call);
    case BROKER_READ_PROC:
        return broker_read_proc(call);
    case BROKER_RESOLVE:
        return broker_resolve(call);
    case BROKER_NAME_SOCKET:
        return broker_name_socket(call);
    default:
        return -ENOTTY;
    }
}

/* Not a wall: a lock belongs to the caller's open file, so only the caller can take it, and another
 * of its threads may swap the descriptor first. */
long broker_flock(struct call *call)
{
    AUTO_FD file = call_open_operand(call);
    return file < 0 ? file : call_owns(call, file) ? CALL_CONTINUE : -ENOLCK;
}

/* An instance can't be reopened through /proc, so we make it, and keep the newest few. */
long broker_inotify_init(struct call *call)
{
    int flags = call->number == SYS_inotify_init1 ? (int)call->args[0] : 0;
    AUTO_FD fd = inotify_init1(flags | IN_CLOEXEC);
    int their_fd = fd < 0 ? -errno : call_give_fd(call, fd, flags & IN_CLOEXEC);
    if (their_fd < 0)
        return their_fd;
    struct inotify_instances *inotify = call->inotify;
    size_t slot = inotify->count % INOTIFY_MAX;
    if (inotify->count++ >= INOTIFY_MAX)
        fd_close(&inotify->ring[slot].fd);
    inotify->ring[slot].fd = fd_take(&fd);
    inotify->ring[slot].their_fd = their_fd;
    inotify->ring[slot].process = call_process(call);
    return their_fd;
}

/* The newest that this process got under that number; else the newest that it could inherit. */
static int find_instance(struct call *call, int their_fd)
{
    const struct inotify_instances *inotify = call->inotify;
    pid_t process = call_process(call);
    int found = -EBADF;
    for (size_t age = 1; age <= inotify->count && age <= INOTIFY_MAX; age++) {
        size_t slot = (inotify->count - age) % INOTIFY_MAX;
        if (inotify->ring[slot].their_fd != their_fd)
            continue;
        if (inotify->ring[slot].process == process)
            return inotify->ring[slot].fd;
        if (found < 0)
            found = inotify->ring[slot].fd;
    }
    return found;
}

long broker_inotify_add_watch(struct call *call)
{
    char path[PATH_MAX];
    uint32_t mask = (uint32_t)call->args[2];
    int instance = find_instance(call, (int)call->args[0]);
    int rc = instance < 0 ? instance : call_read_text(call, call->args[1], path, sizeof path);
    AUTO_FD file = rc < 0 ? rc : call_resolve(call, AT_FDCWD, path, !(mask & IN_DONT_FOLLOW));
    if (file < 0)
        return file;
    if (!call_owns(call, file))
        return -EACCES;
    return call_result(inotify_add_watch(instance, fd_path(file).text, mask & ~IN_DONT_FOLLOW));
}
