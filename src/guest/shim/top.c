/* Landlock can't let a run list / without all that is beneath it. So opendir() gives a stream whose
 * descriptor can't be read, and its entries come from a list that the engine wrote. */
#include "top.h"

#include "shim.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool is_top(int fd)
{
    struct stat its, top;
    return fstat(fd, &its) == 0 && stat("/", &top) == 0 && its.st_dev == top.st_dev &&
           its.st_ino == top.st_ino;
}

static int open_list(void)
{
    char path[PATH_MAX] = "";
    Dl_info library;
    const char *slash = dladdr((void *)is_top, &library) ? strrchr(library.dli_fname, '/') : NULL;
    if (slash)
        snprintf(path, PATH_MAX, "%.*s/%s", (int)(slash - library.dli_fname), library.dli_fname,
                 SHIM_TOP_NAMES);
    return open(path, O_RDONLY | O_CLOEXEC);
}

/* fdopendir() may refuse an O_PATH descriptor, so it takes the place of another. */
static DIR *open_stream(int top)
{
    DIR *folder = opendir("/tmp"); /* the run's own */
    if (!folder || dup3(top, dirfd(folder), O_CLOEXEC) >= 0)
        return folder;
    closedir(folder);
    return NULL;
}

DIR *shim_open_top(const char *path)
{
    int saved = errno, named = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    DIR *folder = named >= 0 && is_top(named) ? open_stream(named) : NULL;
    if (named >= 0)
        close(named);
    errno = saved;
    return folder;
}

/* The stream's position is an offset in the list. Passes over names that have gone. */
static int read_entry(DIR *folder, int list, struct dirent *entry)
{
    struct stat info;
    do {
        long at = telldir(folder);
        ssize_t len = pread(list, entry->d_name, sizeof entry->d_name, at);
        if (len <= 0)
            return (int)len;
        entry->d_off = at + (long)strnlen(entry->d_name, (size_t)len) + 1;
        seekdir(folder, entry->d_off);
    } while (fstatat(dirfd(folder), entry->d_name, &info, AT_SYMLINK_NOFOLLOW) < 0);
    entry->d_ino = info.st_ino;
    entry->d_type = IFTODT(info.st_mode);
    entry->d_reclen = sizeof *entry;
    return 1;
}

struct dirent *shim_read_top(DIR *folder, int errno_at_end)
{
    static _Thread_local struct dirent entry;
    int list = is_top(dirfd(folder)) ? open_list() : -1;
    if (list < 0)
        return NULL;
    int rc = read_entry(folder, list, &entry);
    close(list);
    if (rc >= 0)
        errno = errno_at_end;
    return rc > 0 ? &entry : NULL;
}
