/* The run can't be granted /dev/pts, so its own terminal can't be opened by its name there, nor as
 * /dev/stdout and the like. It can as /dev/tty. */
#include "shim.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

bool shim_is_own_terminal(int folder, const char *path)
{
    int saved = errno;
    struct stat info;
    unsigned device = 0;
    bool is_device = syscall(SYS_newfstatat, folder, path, &info, 0) == 0 && S_ISCHR(info.st_mode);
    int own =
        is_device ? (int)syscall(SYS_openat, AT_FDCWD, SHIM_TERMINAL, O_RDONLY | O_CLOEXEC) : -1;
    bool is_own = own >= 0 && ioctl(own, TIOCGDEV, &device) == 0 && device == info.st_rdev;
    if (own >= 0)
        close(own);
    errno = saved;
    return is_own;
}
