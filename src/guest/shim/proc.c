/* Where Landlock refuses to open something in /proc, asks the broker, which opens what belongs to
 * the run's own processes. */
#include "sandbox/broker/requests.h"
#include "shim.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { PROC_ROOT_INODE = 1 };

struct dirent *shim_readdir(DIR *folder) REPLACES(readdir);
struct dirent *shim_readdir64(DIR *folder) REPLACES(readdir64);

static bool is_in_proc(int fd)
{
    struct statfs info;
    return fstatfs(fd, &info) == 0 && info.f_type == PROC_SUPER_MAGIC;
}

int shim_open_proc(int folder, const char *path, int flags)
{
    if ((flags & (O_ACCMODE | O_CREAT | O_TRUNC)) != O_RDONLY)
        return -1;
    int kept = flags & (O_DIRECTORY | O_NOFOLLOW);
    int named = (int)syscall(SYS_openat, folder, path, O_PATH | O_CLOEXEC | kept, 0);
    int fd = -1, cause = EACCES;
    if (named >= 0 && is_in_proc(named)) {
        fd = (int)TEMP_FAILURE_RETRY(ioctl(named, BROKER_READ_PROC, flags & O_CLOEXEC));
        /* A template has no broker, and the kernel answers instead. */
        cause = errno == EBADF ? EACCES : errno;
    }
    if (named >= 0)
        close(named);
    errno = cause;
    return fd;
}

/* Programs that list processes would stumble over those that they can't read. */
static bool is_foreign_process(DIR *folder, const struct dirent *entry)
{
    struct stat info;
    if (entry->d_type != DT_DIR || entry->d_name[strspn(entry->d_name, "0123456789")])
        return false;
    int saved = errno;
    bool foreign = false;
    if (is_in_proc(dirfd(folder)) && fstat(dirfd(folder), &info) == 0 &&
        info.st_ino == PROC_ROOT_INODE) {
        int process = shim_open_proc(dirfd(folder), entry->d_name, O_RDONLY | O_CLOEXEC);
        foreign = process < 0;
        if (!foreign)
            close(process);
    }
    errno = saved;
    return foreign;
}

struct dirent *shim_readdir(DIR *folder)
{
    static function next;
    struct dirent *entry;
    int saved = errno;
    errno = 0;
    do
        entry = (struct dirent *)shim_next(&next, "readdir")((long)folder, 0, 0, 0, 0, 0, 0);
    while (entry && is_foreign_process(folder, entry));
    if (!entry && errno == EBADF)
        return shim_read_top(folder, saved);
    errno = errno ? errno : saved;
    return entry;
}

struct dirent *shim_readdir64(DIR *folder)
{
    return shim_readdir(folder);
}
