/* Sends paths in /tmp, /dev/shm and /home/user to the folders that variables of ours name. They are
 * read at each call, since a warm run gets them long after it was loaded. */
#include "shim.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

static const struct stand_in {
    const char *folder;
    const char *variable;
} stand_ins[] = {
    {"/tmp", "FUMEHOOD_TMP"}, {"/dev/shm", "FUMEHOOD_SHM"}, {"/home/user", "FUMEHOOD_USER_HOME"}};
enum { STAND_INS = sizeof stand_ins / sizeof *stand_ins };

static long raw(long number, long a, long b, long c, long d)
{
    static function next;
    return shim_next(&next, "syscall")(number, a, b, c, d, 0, 0);
}

static bool stat_raw(const char *path, struct stat *info)
{
    return raw(SYS_newfstatat, AT_FDCWD, (long)path, (long)info, 0) == 0;
}

/* The work directory, the interpreter and our own folders may all lie in the host's /tmp. So its
 * folders stay where they are, and so does a file that the run was granted. */
static bool stays_on_host(const char *path)
{
    struct stat info;
    if (!stat_raw(path, &info))
        return false;
    if (!S_ISREG(info.st_mode))
        return S_ISDIR(info.st_mode);
    long fd = raw(SYS_openat, AT_FDCWD, (long)path, O_RDONLY | O_NONBLOCK | O_CLOEXEC, 0);
    return fd >= 0 && close((int)fd) == 0;
}

static const char *redirect_to(const struct stand_in *stand_in, const char *path, char *buffer)
{
    const char *below = path + strlen(stand_in->folder), *private = getenv(stand_in->variable);
    if (!private || (*below && *below != '/'))
        return path;
    const char *name = below + strspn(below, "/");
    size_t len = strcspn(name, "/");
    snprintf(buffer, PATH_MAX, "%.*s", (int)(name + len - path), path);
    bool is_top = len == 0 || (len == 1 && *name == '.');
    if (!is_top && stays_on_host(buffer))
        return path;
    return snprintf(buffer, PATH_MAX, "%s%s", private, below) < PATH_MAX ? buffer : path;
}

/* `mkdir -p /home/user/x` enters "/home", and goes on from there. */
static const char *redirect_homes(const char *path, char *buffer)
{
    const char *home = getenv("FUMEHOOD_USER_HOME"), *name = home ? strrchr(home, '/') : NULL;
    if (!name || strcmp(name, "/user") != 0)
        return path;
    return snprintf(buffer, PATH_MAX, "%.*s", (int)(name - home), home) < PATH_MAX ? buffer : path;
}

const char *shim_redirect(const char *path, char buffer[PATH_MAX])
{
    if (path && shim_follow_move(path, buffer))
        return buffer;
    int saved = errno;
    const char *result = path;
    for (size_t i = 0; path && i < STAND_INS; i++)
        if (strncmp(path, stand_ins[i].folder, strlen(stand_ins[i].folder)) == 0)
            result = redirect_to(&stand_ins[i], path, buffer);
    if (path && strcmp(path, "/home") == 0)
        result = redirect_homes(path, buffer);
    if (path && shim_seems_missing(path))
        result = "/proc/no-such-file";
    errno = saved;
    return result;
}

enum { FIRST = 1, SECOND = 2, THIRD = 4, FOURTH = 8 };

static long call_redirected(function next, unsigned paths, long args[6])
{
    char buffers[2][PATH_MAX];
    for (unsigned i = 0, used = 0; i < 4; i++)
        if (paths & (1U << i))
            args[i] = (long)shim_redirect((const char *)args[i], buffers[used++]);
    return next(args[0], args[1], args[2], args[3], args[4], args[5], 0);
}

/* The flags follow the path. */
static long call_open(function next, unsigned path, long args[6])
{
    int fd = (int)call_redirected(next, path, (long[]){args[0], args[1], args[2], args[3], 0, 0});
    if (fd >= 0 || errno != EACCES)
        return fd;
    int folder = path == FIRST ? AT_FDCWD : (int)args[0];
    const long *rest = path == FIRST ? args : args + 1;
    if (shim_is_own_terminal(folder, (const char *)rest[0]))
        return raw(SYS_openat, AT_FDCWD, (long)SHIM_TERMINAL, rest[1], 0);
    return shim_open_proc(folder, (const char *)rest[0], (int)rest[1]);
}

static long call_fopen(function next, unsigned paths, long args[6])
{
    const char *path = (const char *)args[0], *mode = (const char *)args[1];
    long stream = call_redirected(next, paths, args);
    if (!stream && errno == EACCES && shim_is_own_terminal(AT_FDCWD, path))
        return next((long)SHIM_TERMINAL, (long)mode, 0, 0, 0, 0, 0);
    if (stream || errno != EACCES || mode[0] != 'r' || strchr(mode, '+'))
        return stream;
    int fd = shim_open_proc(AT_FDCWD, path, O_RDONLY | (strchr(mode, 'e') ? O_CLOEXEC : 0));
    if (fd >= 0 && !(stream = (long)fdopen(fd, mode)))
        close(fd);
    return stream;
}

static long call_opendir(function next, unsigned paths, long args[6])
{
    const char *path = (const char *)args[0];
    long folder = call_redirected(next, paths, args);
    if (folder || errno != EACCES)
        return folder;
    if ((folder = (long)shim_open_top(path)))
        return folder;
    int fd = shim_open_proc(AT_FDCWD, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd >= 0 && !(folder = (long)fdopendir(fd)))
        close(fd);
    return folder;
}

#define WRAP(name, how, detail)                                                                    \
    long shim_##name(long a, long b, long c, long d, long e, long f) REPLACES(name);               \
    long shim_##name(long a, long b, long c, long d, long e, long f)                               \
    {                                                                                              \
        static function next;                                                                      \
        return how(shim_next(&next, #name), detail, (long[]){a, b, c, d, e, f});                   \
    }
#define PATHS(name, paths) WRAP(name, call_redirected, paths)
#define PATHS_64(name, paths) PATHS(name, paths) PATHS(name##64, paths)

/* `mkdir -p /tmp/host-folder/...` enters "/tmp", which is now the stand-in, and makes the next name
 * from there. A link leads it back to the host's folder. */
static bool link_back(const char *name)
{
    struct stat here, there;
    char host[PATH_MAX];
    for (size_t i = 0; name && !strchr(name, '/') && i < STAND_INS; i++) {
        const char *private = getenv(stand_ins[i].variable);
        snprintf(host, sizeof host, "%s/%s", stand_ins[i].folder, name);
        if (private && stays_on_host(host) && stat_raw(".", &here) && stat_raw(private, &there) &&
            here.st_dev == there.st_dev && here.st_ino == there.st_ino)
            return raw(SYS_symlinkat, (long)host, AT_FDCWD, (long)name, 0) == 0;
    }
    return false;
}

static long call_mkdir(function next, unsigned paths, long args[6])
{
    if (!link_back((const char *)args[0]))
        return call_redirected(next, paths, args);
    errno = EEXIST;
    return -1;
}

/* The first argument is a pattern, whose end the call fills in. */
static long call_with_pattern(function next, bool returns_pattern, long args[6])
{
    char buffer[PATH_MAX], *pattern = (char *)args[0];
    const char *used = shim_redirect(pattern, buffer);
    long result = next((long)used, args[1], args[2], 0, 0, 0, 0);
    if (used != pattern) {
        const char *name = strrchr(used, '/');
        size_t len = strlen(name);
        if (len <= strlen(pattern))
            memcpy(pattern + strlen(pattern) - len, name, len + 1);
    }
    return returns_pattern && result ? args[0] : result;
}

static long call_with_address(function next, long number, long args[6])
{
    struct sockaddr_un copy = {0};
    char buffer[PATH_MAX];
    socklen_t len = (socklen_t)args[2];
    if (args[1] && len < sizeof copy + 1)
        memcpy(&copy, (const void *)args[1], len < sizeof copy ? len : sizeof copy - 1);
    if ((copy.sun_family == AF_INET || copy.sun_family == AF_INET6) &&
        !shim_is_datagram((int)args[0]))
        return shim_place_inet(number, (int)args[0], (const struct sockaddr *)args[1], len);
    if (copy.sun_family != AF_UNIX || shim_redirect(copy.sun_path, buffer) != buffer ||
        strlen(buffer) >= sizeof copy.sun_path)
        return next(args[0], args[1], args[2], 0, 0, 0, 0);
    memcpy(copy.sun_path, buffer, strlen(buffer) + 1);
    return next(args[0], (long)&copy, sizeof copy, 0, 0, 0, 0);
}

// clang-format off
WRAP(open, call_open, FIRST) WRAP(open64, call_open, FIRST)
WRAP(__open_2, call_open, FIRST) WRAP(__open64_2, call_open, FIRST)
WRAP(openat, call_open, SECOND) WRAP(openat64, call_open, SECOND)
WRAP(__openat_2, call_open, SECOND) WRAP(__openat64_2, call_open, SECOND)
WRAP(fopen, call_fopen, FIRST) WRAP(fopen64, call_fopen, FIRST) WRAP(opendir, call_opendir, FIRST)
PATHS_64(creat, FIRST) PATHS_64(freopen, FIRST) PATHS_64(scandir, FIRST)

PATHS_64(stat, FIRST) PATHS_64(lstat, FIRST) PATHS_64(fstatat, SECOND) PATHS(statx, SECOND)
PATHS_64(__xstat, SECOND) PATHS_64(__lxstat, SECOND) PATHS_64(__fxstatat, THIRD)
PATHS_64(statfs, FIRST) PATHS_64(statvfs, FIRST) PATHS(pathconf, FIRST)
PATHS(access, FIRST) PATHS(eaccess, FIRST) PATHS(euidaccess, FIRST) PATHS(faccessat, SECOND)
PATHS(readlink, FIRST) PATHS(readlinkat, SECOND) PATHS(__readlink_chk, FIRST)
PATHS(__realpath_chk, FIRST) PATHS(canonicalize_file_name, FIRST) PATHS(chdir, FIRST)

WRAP(mkdir, call_mkdir, FIRST) PATHS(mkdirat, SECOND) PATHS(rmdir, FIRST)
PATHS(mkfifo, FIRST) PATHS(mkfifoat, SECOND) PATHS(remove, FIRST) PATHS(unlink, FIRST)
PATHS(unlinkat, SECOND) PATHS(rename, FIRST | SECOND) PATHS(renameat, SECOND | FOURTH)
PATHS(renameat2, SECOND | FOURTH) PATHS(link, FIRST | SECOND) PATHS(linkat, SECOND | FOURTH)
PATHS(symlink, FIRST | SECOND) PATHS(symlinkat, FIRST | THIRD)

PATHS(chmod, FIRST) PATHS(lchmod, FIRST) PATHS(fchmodat, SECOND) PATHS_64(truncate, FIRST)
PATHS(chown, FIRST) PATHS(lchown, FIRST) PATHS(fchownat, SECOND)
PATHS(utime, FIRST) PATHS(utimes, FIRST) PATHS(lutimes, FIRST) PATHS(utimensat, SECOND)
PATHS(getxattr, FIRST) PATHS(lgetxattr, FIRST) PATHS(setxattr, FIRST) PATHS(lsetxattr, FIRST)
PATHS(listxattr, FIRST) PATHS(llistxattr, FIRST) PATHS(removexattr, FIRST)
PATHS(lremovexattr, FIRST) PATHS(inotify_add_watch, SECOND)

PATHS(execve, FIRST) PATHS(execv, FIRST) PATHS(execvp, FIRST) PATHS(execvpe, FIRST)
PATHS(posix_spawn, SECOND) PATHS(posix_spawnp, SECOND)

WRAP(mkstemp, call_with_pattern, false) WRAP(mkstemp64, call_with_pattern, false)
WRAP(mkostemp, call_with_pattern, false) WRAP(mkostemp64, call_with_pattern, false)
WRAP(mkstemps, call_with_pattern, false) WRAP(mkstemps64, call_with_pattern, false)
WRAP(mkostemps, call_with_pattern, false) WRAP(mkostemps64, call_with_pattern, false)
WRAP(mkdtemp, call_with_pattern, true)
WRAP(bind, call_with_address, SYS_bind) WRAP(connect, call_with_address, SYS_connect)

/* Asked for by name, an older C library gives a realpath() that refuses a NULL buffer. */
char *shim_realpath(const char *path, char *resolved) REPLACES(realpath);
// clang-format on
char *shim_realpath(const char *path, char *resolved)
{
    return (char *)shim___realpath_chk((long)path, (long)resolved, PATH_MAX, 0, 0, 0);
}

/* libuv, and so node, calls statx() this way. */
long shim_syscall(long number, long a, long b, long c, long d, long e, long f) REPLACES(syscall);
long shim_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    static function next;
    char buffer[PATH_MAX];
    if (number == SYS_statx)
        b = (long)shim_redirect((const char *)b, buffer);
    return shim_next(&next, "syscall")(number, a, b, c, d, e, f);
}
