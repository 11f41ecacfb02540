#include "base/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

void fd_close(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

void fd_close_each(int *fds, size_t count)
{
    for (size_t i = 0; i < count; i++)
        fd_close(&fds[i]);
}

void fd_close_dir(DIR **dir)
{
    int saved = errno;
    if (*dir)
        closedir(*dir);
    *dir = NULL;
    errno = saved;
}

int fd_take(int *fd)
{
    int value = *fd;
    *fd = -1;
    return value;
}

int fd_close_others(const int *keep, size_t count)
{
    for (unsigned first = 3;;) {
        unsigned next = ~0U;
        for (size_t i = 0; i < count; i++)
            if (keep[i] >= (int)first && (unsigned)keep[i] < next)
                next = (unsigned)keep[i];
        if (next > first && syscall(SYS_close_range, first, next - 1, 0) < 0)
            return -errno;
        if (next == ~0U)
            return 0;
        first = next + 1;
    }
}

int fd_set_nonblocking(int fd)
{
    int flags = fcntl(fd, F_GETFL);
    return flags < 0 || fcntl(fd, F_SETFL, flags | O_NONBLOCK) < 0 ? -errno : 0;
}

int fd_refuse_rights(int socket)
{
    enum { PASSRIGHTS = 83 }; /* SO_PASSRIGHTS, which older headers lack */
    int rc = setsockopt(socket, SOL_SOCKET, PASSRIGHTS, &(int){0}, sizeof(int));
    return rc < 0 && errno != ENOPROTOOPT ? -errno : 0;
}

int fd_write_all(int fd, const void *data, size_t len)
{
    for (size_t done = 0; done < len;) {
        ssize_t written = write(fd, (const char *)data + done, len - done);
        if (written < 0 && errno != EINTR)
            return -errno;
        if (written > 0)
            done += (size_t)written;
    }
    return 0;
}

int fd_read_all(int fd, struct buf *into)
{
    for (;;) {
        char chunk[16384];
        ssize_t len = TEMP_FAILURE_RETRY(read(fd, chunk, sizeof chunk));
        if (len <= 0)
            return len < 0 ? -errno : 0;
        if (buf_add(into, chunk, (size_t)len) < 0)
            return -EMSGSIZE;
    }
}

int fd_read_file(int dir_fd, const char *path, struct buf *into)
{
    AUTO_FD fd = openat(dir_fd, path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    return fd < 0 ? -errno : fd_read_all(fd, into);
}

ssize_t fd_read_text(int fd, char *text, size_t size)
{
    ssize_t len = pread(fd, text, size - 1, 0);
    text[len < 0 ? 0 : len] = '\0';
    return len < 0 ? -errno : len;
}

ssize_t fd_read_text_at(int dir_fd, const char *path, char *text, size_t size)
{
    text[0] = '\0';
    AUTO_FD fd = openat(dir_fd, path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    return fd < 0 ? -errno : fd_read_text(fd, text, size);
}

int fd_write_text_at(int dir_fd, const char *path, const char *text)
{
    AUTO_FD fd = openat(dir_fd, path, O_WRONLY | O_CLOEXEC);
    return fd < 0 ? -errno : fd_write_all(fd, text, strlen(text));
}

DIR *fd_open_dir(int dir_fd, const char *path)
{
    AUTO_FD fd = openat(dir_fd, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *dir = fd < 0 ? NULL : fdopendir(fd);
    if (dir)
        fd_take(&fd);
    return dir;
}

struct dirent *fd_next_entry(DIR *dir)
{
    struct dirent *entry;
    while ((entry = readdir(dir)))
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            break;
    return entry;
}

int fd_from_bytes(const char *name, struct bytes data)
{
    AUTO_FD fd = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0)
        return -errno;
    int rc = fd_write_all(fd, data.data, data.len);
    if (rc < 0)
        return rc;
    if (fcntl(fd, F_ADD_SEALS, F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE) < 0 ||
        lseek(fd, 0, SEEK_SET) < 0)
        return -errno;
    return fd_take(&fd);
}

int fd_open_beneath(int dir_fd, const char *path, int flags, mode_t mode)
{
    /* O_NONBLOCK, so that a planted FIFO can't hold us. */
    int extra = flags & O_PATH ? O_CLOEXEC : O_CLOEXEC | O_NOCTTY | O_NONBLOCK;
    struct open_how how = {
        .flags = (unsigned)(flags | extra),
        .mode = flags & O_CREAT ? mode : 0,
        .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS,
    };
    long fd = syscall(SYS_openat2, dir_fd, path, &how, sizeof how);
    return fd < 0 ? -errno : (int)fd;
}

int fd_open_real(int dir_fd, const char *path, int flags)
{
    struct open_how how = {.flags = (unsigned)flags | O_CLOEXEC, .resolve = RESOLVE_NO_SYMLINKS};
    long fd = syscall(SYS_openat2, dir_fd, path, &how, sizeof how);
    return fd < 0 ? -errno : (int)fd;
}

static bool remove_entry(int dir_fd, const char *name)
{
    return unlinkat(dir_fd, name, 0) == 0 || errno == ENOENT ||
           (errno == EISDIR && unlinkat(dir_fd, name, AT_REMOVEDIR) == 0);
}

/* The descriptor rules out a link. */
void fd_unlock_dir(int dir_fd, const char *name)
{
    AUTO_FD fd = openat(dir_fd, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    char link[32];
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    if (fd >= 0)
        chmod(link, 0700);
}

/* Empties one folder by moving the full folders in it up to `top`, so that no depth of nesting can
 * exhaust our stack or our descriptors. Returns how many entries went. */
static size_t flatten(int top, const char *name, unsigned long *serial)
{
    fd_unlock_dir(top, name);
    AUTO_DIR dir = fd_open_dir(top, name);
    size_t gone = 0;
    for (struct dirent *entry; dir && (entry = fd_next_entry(dir));) {
        if (remove_entry(dirfd(dir), entry->d_name)) {
            gone++;
            continue;
        }
        fd_unlock_dir(dirfd(dir), entry->d_name);
        char moved[32];
        do
            snprintf(moved, sizeof moved, ".%lu", ++*serial);
        while (faccessat(top, moved, F_OK, AT_SYMLINK_NOFOLLOW) == 0);
        gone += renameat(dirfd(dir), entry->d_name, top, moved) == 0;
    }
    return gone;
}

int fd_remove_tree(int dir_fd, const char *name)
{
    if (remove_entry(dir_fd, name))
        return 0;
    fd_unlock_dir(dir_fd, name);
    AUTO_DIR top = fd_open_dir(dir_fd, name);
    if (!top)
        return -errno;
    unsigned long serial = 0;
    for (size_t progress = 1; progress; rewinddir(top)) {
        progress = 0;
        for (struct dirent *entry; (entry = fd_next_entry(top));)
            progress += remove_entry(dirfd(top), entry->d_name)
                            ? 1
                            : flatten(dirfd(top), entry->d_name, &serial);
    }
    return remove_entry(dir_fd, name) ? 0 : -errno;
}

union rights {
    struct cmsghdr header;
    char space[CMSG_SPACE(FD_MESSAGE_MAX * sizeof(int))];
};

/* A message starts with a mask of the places that hold a descriptor. */
int fd_send(int socket, const void *data, size_t len, const int *fds, size_t count)
{
    if (count > FD_MESSAGE_MAX)
        return -EMSGSIZE;
    union rights rights = {.space = {0}};
    uint64_t mask = 0;
    size_t used = 0;
    for (size_t i = 0; i < count; i++) {
        if (fds[i] < 0)
            continue;
        mask |= (uint64_t)1 << i;
        memcpy(CMSG_DATA(&rights.header) + used, &fds[i], sizeof(int));
        used += sizeof(int);
    }
    rights.header.cmsg_level = SOL_SOCKET;
    rights.header.cmsg_type = SCM_RIGHTS;
    rights.header.cmsg_len = CMSG_LEN(used);
    struct iovec parts[] = {{&mask, sizeof mask}, {(void *)data, len}};
    struct msghdr message = {
        .msg_iov = parts,
        .msg_iovlen = COUNT_OF(parts),
        .msg_control = used ? &rights : NULL,
        .msg_controllen = used ? CMSG_SPACE(used) : 0,
    };
    return TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL)) < 0 ? -errno : 0;
}

ssize_t fd_receive(int socket, void *data, size_t size, int *fds, size_t count)
{
    for (size_t i = 0; i < count; i++)
        fds[i] = -1;
    union rights rights;
    uint64_t mask = 0;
    struct iovec parts[] = {{&mask, sizeof mask}, {data, size}};
    struct msghdr message = {
        .msg_iov = parts,
        .msg_iovlen = COUNT_OF(parts),
        .msg_control = &rights,
        .msg_controllen = sizeof rights,
    };
    ssize_t len = TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC));
    /* A peer that closes with our message unread resets the socket, ahead of its own last words. */
    if (len < 0 && errno == ECONNRESET)
        len = TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC));
    if (len < 0)
        return -errno;

    int got[FD_MESSAGE_MAX];
    size_t got_count = 0;
    struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    if (header && header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS) {
        got_count = (header->cmsg_len - CMSG_LEN(0)) / sizeof(int);
        memcpy(got, CMSG_DATA(header), got_count * sizeof(int));
    }
    if (len <= (ssize_t)sizeof mask || (message.msg_flags & (MSG_TRUNC | MSG_CTRUNC)) ||
        (size_t)__builtin_popcountll(mask) != got_count || (count < 64 && mask >> count)) {
        fd_close_each(got, got_count);
        return len ? -EBADMSG : 0;
    }
    for (size_t i = 0, next = 0; i < count && next < got_count; i++)
        if (mask >> i & 1)
            fds[i] = got[next++];
    return len - (ssize_t)sizeof mask;
}
