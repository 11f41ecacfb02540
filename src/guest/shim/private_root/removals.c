/* A read-only mount refuses a removal before it looks for the name. Programs that tidy up expect to
 * hear that a missing file is missing. */
#include "../shim.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

int shim_unlinkat(int folder, const char *path, int flags) REPLACES(unlinkat);
int shim_unlink(const char *path) REPLACES(unlink);
int shim_rmdir(const char *path) REPLACES(rmdir);

int shim_unlinkat(int folder, const char *path, int flags)
{
    struct stat info;
    long rc = syscall(SYS_unlinkat, folder, path, flags);
    if (rc < 0 && errno == EROFS) {
        bool found = syscall(SYS_newfstatat, folder, path, &info, AT_SYMLINK_NOFOLLOW) == 0;
        errno = !found && errno == ENOENT ? ENOENT : EROFS;
    }
    return (int)rc;
}

int shim_unlink(const char *path)
{
    return shim_unlinkat(AT_FDCWD, path, 0);
}

int shim_rmdir(const char *path)
{
    return shim_unlinkat(AT_FDCWD, path, AT_REMOVEDIR);
}
