/* Programs pass over a file of settings that is missing, but complain or give up if it is there and
 * can't be read. These may hold secrets, so they are not granted, and are made to seem missing. */
#include "shim.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static const char *const optional[] = {
    "/etc/profile",
    "/etc/bash.bashrc",
    "/etc/bash.bash_logout",
    "/etc/gdb/gdbinit",
    "/etc/wgetrc",
    "/etc/R/Renviron.site",
    "/usr/share/maven/conf/settings.xml",
    "/usr/share/maven/conf/toolchains.xml",
};

bool shim_seems_missing(const char *path)
{
    static function next;
    for (size_t i = 0; i < sizeof optional / sizeof *optional; i++) {
        if (strcmp(path, optional[i]) != 0)
            continue;
        long fd = shim_next(&next, "syscall")(SYS_openat, AT_FDCWD, (long)path,
                                              O_RDONLY | O_NONBLOCK | O_CLOEXEC, 0, 0, 0);
        if (fd < 0)
            return errno == EACCES;
        close((int)fd);
    }
    return false;
}
