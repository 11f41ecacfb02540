#include "sandbox/broker/paths.h"

#include "base/path.h"
#include "base/text.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

struct fd_path fd_path(int fd)
{
    struct fd_path path;
    snprintf(path.text, sizeof path.text, "/proc/self/fd/%d", fd);
    return path;
}

struct sockaddr_un fd_address(int fd)
{
    struct sockaddr_un address = {AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", fd_path(fd).text);
    return address;
}

int call_open_fd(struct call *call, int their_fd)
{
    char name[32];
    snprintf(name, sizeof name, "fd/%d", their_fd);
    int fd = call_open(call, name, O_PATH);
    return fd == -ENOENT ? -EBADF : fd;
}

static int open_start(struct call *call, int their_dir_fd)
{
    return their_dir_fd == AT_FDCWD ? call_open(call, "cwd", O_PATH)
                                    : call_open_fd(call, their_dir_fd);
}

/* To us, these would mean our own descriptors. Returns what follows the number, or NULL. */
static const char *skip_descriptor_name(const char *path, int *their_fd)
{
    static const char *const folders[] = {"/proc/self/fd/", "/proc/thread-self/fd/", "/dev/fd/"};
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        if (!text_starts(path, folders[i]))
            continue;
        const char *number = path + strlen(folders[i]);
        char *end;
        long value = strtol(number, &end, 10);
        if (end == number || value < 0 || value > INT_MAX || (*end && *end != '/'))
            return NULL;
        *their_fd = (int)value;
        return end + strspn(end, "/");
    }
    return NULL;
}

int call_resolve(struct call *call, int their_dir_fd, const char *path, bool follow)
{
    const char *below = skip_descriptor_name(path, &their_dir_fd);
    if (below && !*below)
        return call_open_fd(call, their_dir_fd);
    if (below)
        path = below;
    AUTO_FD start = path[0] == '/' ? -1 : open_start(call, their_dir_fd);
    if (path[0] != '/' && start < 0)
        return start;
    struct open_how how = {
        .flags = O_PATH | O_CLOEXEC | (follow ? 0 : O_NOFOLLOW),
        .resolve = RESOLVE_NO_MAGICLINKS,
    };
    long fd = syscall(SYS_openat2, start, path, &how, sizeof how);
    return fd < 0 ? -errno : (int)fd;
}

int call_open_operand(struct call *call)
{
    struct operands at = call->operands;
    int their_fd = at.fd ? (int)call->args[at.fd - 1] : AT_FDCWD;
    int flags = at.flags ? (int)call->args[at.flags - 1] : 0;
    if (flags & ~(AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH))
        return -EINVAL;
    if (!at.path || (their_fd != AT_FDCWD && !call->args[at.path - 1]))
        return call_open_fd(call, their_fd);

    char path[PATH_MAX];
    int rc = call_read_text(call, call->args[at.path - 1], path, sizeof path);
    if (rc < 0)
        return rc;
    if (!path[0] && (flags & AT_EMPTY_PATH))
        return open_start(call, their_fd);
    return call_resolve(call, their_fd, path, !at.no_follow && !(flags & AT_SYMLINK_NOFOLLOW));
}

/* Landlock keeps the run from linking or moving a file into its folders from outside, so where a
 * file is says whose it is. */
bool call_owns(const struct call *call, int fd)
{
    char path[PATH_MAX];
    ssize_t len = readlink(fd_path(fd).text, path, sizeof path);
    path[len < 0 || len == PATH_MAX ? 0 : len] = '\0';
    const struct strlist *writable = call->config->writable;
    for (size_t i = 0; path[0] == '/' && writable && i < writable->count; i++)
        if (path_within(path, writable->items[i]))
            return true;
    return false;
}

int call_may_change(const struct call *call, int fd)
{
    return fd < 0 ? fd : call_owns(call, fd) ? 0 : -EACCES;
}
