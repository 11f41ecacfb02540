/* Programs pass over a file of settings that is missing, but complain or give up if it is there and
 * can't be read. These may hold secrets, so they are not granted, and are made to seem missing. */
#include "shim.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static const char *const optional[] = {
    "/etc/profile",         "/etc/bash.bashrc",     "/etc/bash.bash_logout", "/etc/gdb/gdbinit",
    "/etc/wgetrc",          "/etc/R/Renviron.site", "/conf/settings.xml", /* Maven's, wherever it is
                                                                             installed */
    "/conf/toolchains.xml", "/etc/resolv.conf",
};

static bool ends_with(const char *path, size_t len, const char *end)
{
    return len >= strlen(end) && strcmp(path + len - strlen(end), end) == 0;
}

bool shim_seems_missing(const char *path)
{
    static function next;
    size_t len = strlen(path);
    for (size_t i = 0; i < sizeof optional / sizeof *optional; i++) {
        if (!ends_with(path, len, optional[i]))
            continue;
        long fd = shim_next(&next, "syscall")(SYS_openat, AT_FDCWD, (long)path,
                                              O_RDONLY | O_NONBLOCK | O_CLOEXEC, 0, 0, 0);
        if (fd < 0)
            return errno == EACCES;
        close((int)fd);
    }
    return false;
}
