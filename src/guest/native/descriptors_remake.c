#include "guest/native/descriptors_remake.h"

#include "guest/native/moves.h"
#include "guest/native/pair_stamp.h"
#include "sandbox/broker/loopback_names.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/timerfd.h>
#include <sys/un.h>

/* Those that opening a file again must repeat. */
#define OPEN_FLAGS (O_ACCMODE | O_APPEND | O_PATH | O_DIRECTORY | O_SYNC | O_DSYNC)
#define SET_TICKS _IOW('T', 0, uint64_t) /* TFD_IOC_SET_TICKS */
#define STREAMS 3

struct remaking {
    const struct descriptors *all;
    const struct frame *request;
    struct buf *answer;
    int streams[STREAMS];
};

/* Takes `fresh`, which may be a negative errno. */
static long install(const struct descriptor *one, long fresh)
{
    AUTO_RAW_FD taken = (int)fresh;
    if (taken < 0)
        return taken;
    if (one->kind != DESCRIPTOR_STREAM)
        raw(SYS_fcntl, taken, F_SETFL, one->flags & (O_APPEND | O_NONBLOCK));
    return raw(SYS_dup3, taken, one->fd, one->closes_on_exec ? O_CLOEXEC : 0);
}

static void warn(struct buf *answer, long cause, const char *what, const char *name)
{
    struct err err;
    raw_fail(&err, cause, "%s%.200s does not come along", what, name);
    frame_add_text(answer, "warning", err.text);
}

/* It never becomes ready, so no loop spins on it. */
static long make_silent(const struct remaking *remaking, const struct descriptor *one)
{
    (void)remaking;
    return install(one, raw(SYS_eventfd2, 0, 0));
}

static long make_stream(const struct remaking *remaking, const struct descriptor *one)
{
    return install(one, raw(SYS_dup, remaking->streams[one->number]));
}

/* One that is missing gives an error at each use, and not an empty file. */
static long make_named(const struct remaking *remaking, const struct descriptor *one)
{
    char buffer[PATH_MAX];
    const char *path = moves_follow(remaking->request, one->name.data, buffer);
    int fd = raw_open(path, (one->flags & OPEN_FLAGS) | O_NONBLOCK);
    if (fd < 0)
        warn(remaking->answer, fd, "the open file ", path);
    return install(one, fd < 0 ? raw_open("/dev/null", O_PATH) : fd);
}

int descriptors_make_unnamed(const struct frame *request, const char *key, const char *prefix,
                             struct bytes contents)
{
    char path[PATH_MAX];
    struct bytes folder = frame_get(request, key);
    snprintf(path, sizeof path, "%.*s/%s.fumehood-unnamed", (int)folder.len, folder.data, prefix);
    /* Not every file system has O_TMPFILE. */
    int fd = raw_open(path, O_RDWR | O_CREAT | O_EXCL);
    if (fd < 0)
        return fd;
    raw(SYS_unlinkat, AT_FDCWD, path, 0);
    int rc = raw_write_all(fd, contents.data, contents.len);
    if (rc < 0)
        raw(SYS_close, fd);
    return rc < 0 ? rc : fd;
}

static long make_unnamed(const struct remaking *remaking, const struct descriptor *one)
{
    char path[48];
    const struct descriptor *first = remaking->all->items;
    while (first->inode != one->inode || first->device != one->device)
        first++;
    snprintf(path, sizeof path, "/proc/self/fd/%d", first->fd);
    int fd = first == one ? descriptors_make_unnamed(remaking->request, "temp", "", one->data)
                          : raw_open(path, one->flags & OPEN_FLAGS);
    if (one->data.len)
        raw(SYS_munmap, one->data.data, one->data.len);
    return install(one, fd);
}

/* Takes both. `ends[0]` is for `one`. */
static long install_ends(const struct remaking *remaking, const struct descriptor *one,
                         const int ends[2])
{
    const struct descriptor *owners[] = {one, one->partner};
    long rc = 0;
    for (int i = 0; i < 2; i++) {
        if (!owners[i])
            continue;
        raw(SYS_fcntl, ends[!i], F_SETFL, O_NONBLOCK);
        if (rc == 0)
            rc = raw_write_all(ends[!i], owners[i]->data.data, owners[i]->data.len);
        if (owners[i]->has_ended)
            raw(SYS_shutdown, ends[!i], SHUT_WR);
    }
    if (one->is_foreign)
        frame_add_number(remaking->answer, "far_end", ends[1]);
    else if (!one->partner)
        raw(SYS_close, ends[1]);
    else if (rc == 0)
        rc = install(one->partner, ends[1]);
    return rc < 0 ? rc : install(one, ends[0]);
}

static long make_pipe(const struct remaking *remaking, const struct descriptor *one)
{
    int ends[2] = {0}, own = (one->flags & O_ACCMODE) == O_WRONLY;
    long rc = raw(SYS_pipe2, ends, O_CLOEXEC);
    if (rc < 0)
        return rc;
    raw(SYS_fcntl, ends[0], F_SETPIPE_SZ, one->number);
    return install_ends(remaking, one, (int[]){ends[own], ends[!own]});
}

/* For a connection too, which has no partner, and so reads as closed. */
static long make_pair(const struct remaking *remaking, const struct descriptor *one)
{
    int ends[2] = {0}, type = one->kind == DESCRIPTOR_PAIR ? one->socket.type : SOCK_STREAM;
    long rc = raw(SYS_socketpair, AF_UNIX, type | SOCK_CLOEXEC, 0, ends);
    if (rc < 0)
        return rc;
    uint64_t cookie = PAIR_UNSTAMPED;
    raw(SYS_getsockopt, ends[0], SOL_SOCKET, SO_COOKIE, &cookie, &(socklen_t){sizeof cookie});
    for (int i = 0; i < 2; i++)
        raw(SYS_setsockopt, ends[i], SOL_SOCKET, PAIR_STAMP, &(uint32_t){(uint32_t)cookie},
            sizeof(uint32_t));
    return install_ends(remaking, one, ends);
}

union address {
    union inet_address inet;
    struct sockaddr_un local;
    struct sockaddr_storage room;
};

/* What the program bound it to, as that is spelled here. Returns its size; 0 if it was not bound.
 */
static size_t find_address(const struct remaking *remaking, const struct descriptor *one,
                           union address *address)
{
    struct loopback_name name;
    memcpy(address, one->name.data, one->name.len);
    if (one->socket.domain == AF_UNIX && address->local.sun_path[0]) {
        char buffer[PATH_MAX];
        const char *path = one->name.data + offsetof(struct sockaddr_un, sun_path);
        snprintf(address->local.sun_path, sizeof address->local.sun_path, "%s",
                 moves_follow(remaking->request, path, buffer));
        return sizeof address->local;
    }
    if (one->socket.domain == AF_UNIX)
        return one->name.len > sizeof(sa_family_t) ? one->name.len : 0;
    if (loopback_decode(&address->inet, &name)) {
        bool is_wildcard = name.kind & LOOPBACK_WILDCARD;
        address->inet = inet_address_of(one->socket.domain,
                                        is_wildcard ? INADDR_ANY : INADDR_LOOPBACK, name.port);
        if (name.kind & LOOPBACK_IPV6)
            address->inet.v6.sin6_addr = is_wildcard ? in6addr_any : in6addr_loopback;
    }
    return address->inet.v4.sin_port ? one->name.len : 0;
}

static long make_socket(const struct remaking *remaking, const struct descriptor *one)
{
    union address address = {.room = {0}};
    size_t len = find_address(remaking, one, &address);
    long rc = install(one, raw(SYS_socket, one->socket.domain, one->socket.type, 0));
    raw(SYS_setsockopt, one->fd, IPPROTO_IPV6, IPV6_V6ONLY, &one->socket.only_ipv6, sizeof(int));
    if (rc >= 0 && len)
        rc = raw(SYS_bind, one->fd, &address, len);
    if (rc >= 0 && one->socket.listens)
        rc = raw(SYS_listen, one->fd, SOMAXCONN);
    if (rc >= 0)
        return rc;
    warn(remaking->answer, rc, "a socket that waits for connections", "");
    return make_silent(remaking, one);
}

static long make_event(const struct remaking *remaking, const struct descriptor *one)
{
    (void)remaking;
    long rc = install(one, raw(SYS_eventfd2, 0, one->options));
    return rc < 0 ? rc : raw(SYS_write, one->fd, &one->number, sizeof one->number);
}

static long make_timer(const struct remaking *remaking, const struct descriptor *one)
{
    (void)remaking;
    long rc = install(one, raw(SYS_timerfd_create, one->options, 0));
    if (rc >= 0)
        rc = raw(SYS_timerfd_settime, one->fd, 0, &one->timer, NULL);
    return rc < 0 || !one->number ? rc : raw(SYS_ioctl, one->fd, SET_TICKS, &one->number);
}

static long make_epoll(const struct remaking *remaking, const struct descriptor *one)
{
    (void)remaking;
    return install(one, raw(SYS_epoll_create1, 0));
}

static long (*const makers[DESCRIPTOR_KINDS])(const struct remaking *,
                                              const struct descriptor *) = {
    [DESCRIPTOR_STREAM] = make_stream,   [DESCRIPTOR_NAMED] = make_named,
    [DESCRIPTOR_UNNAMED] = make_unnamed, [DESCRIPTOR_PIPE] = make_pipe,
    [DESCRIPTOR_PAIR] = make_pair,       [DESCRIPTOR_SOCKET] = make_socket,
    [DESCRIPTOR_CONNECTION] = make_pair, [DESCRIPTOR_EVENT] = make_event,
    [DESCRIPTOR_TIMER] = make_timer,     [DESCRIPTOR_EPOLL] = make_epoll,
    [DESCRIPTOR_OTHER] = make_silent,
};

static long remake(const struct remaking *remaking, const struct descriptor *one)
{
    if (one->original)
        return raw(SYS_dup3, one->original->fd, one->fd, one->closes_on_exec ? O_CLOEXEC : 0);
    if (one->partner && one->partner < one)
        return 0;
    return makers[one->kind](remaking, one);
}

/* What is ready now is reported anew, so no edge is missed. A watch may outlive its descriptor. */
static long fill_epoll(const struct descriptor *one)
{
    struct descriptor_watch watch;
    for (size_t at = 0; at < one->data.len; at += sizeof watch) {
        memcpy(&watch, one->data.data + at, sizeof watch);
        struct epoll_event event = {watch.events, {.u64 = watch.data}};
        long rc = raw(SYS_epoll_ctl, one->fd, EPOLL_CTL_ADD, watch.fd, &event);
        if (rc == -ENOMEM || rc == -ENOSPC)
            return rc;
    }
    return 0;
}

static void retake_locks(const struct descriptor *one, struct buf *answer)
{
    struct descriptor_lock lock;
    for (size_t at = 0; at < one->locks.len; at += sizeof lock) {
        memcpy(&lock, one->locks.data + at, sizeof lock);
        struct flock range = {lock.is_exclusive ? F_WRLCK : F_RDLCK, SEEK_SET, lock.start,
                              lock.len};
        long rc = lock.command
                      ? raw(SYS_fcntl, one->fd, lock.command, &range)
                      : raw(SYS_flock, one->fd, (lock.is_exclusive ? LOCK_EX : LOCK_SH) | LOCK_NB);
        if (rc < 0 && answer)
            warn(answer, rc, "a lock on ", one->name.data);
    }
}

void descriptors_retake_locks(const struct descriptors *all, struct buf *answer)
{
    for (const struct descriptor *one = all->items; one < all->items + all->count; one++)
        if (!one->original)
            retake_locks(one, answer);
}

/* A place in a listing means something only in the folder that it was taken in. */
static void return_to_place(const struct remaking *remaking, const struct descriptor *one)
{
    _Alignas(uint64_t) char entries[4096];
    struct stat now = {0};
    raw(SYS_fstat, one->fd, &now);
    bool is_other_folder =
        S_ISDIR(one->mode) && (remaking->all->is_for_image || now.st_ino != one->inode);
    if (!is_other_folder)
        raw(SYS_lseek, one->fd, one->number, SEEK_SET);
    else if (one->has_ended)
        while (raw(SYS_getdents64, one->fd, entries, sizeof entries) > 0)
            continue;
    else if (one->number)
        frame_add_text(remaking->answer, "warning",
                       "a folder that was being listed starts again, so some names come twice");
}

/* This comes last, since a watch needs its descriptor. */
static int finish(const struct remaking *remaking, struct err *err)
{
    const struct descriptors *all = remaking->all;
    for (const struct descriptor *one = all->items; one < all->items + all->count; one++) {
        if (one->original)
            continue;
        if ((one->kind == DESCRIPTOR_NAMED || one->kind == DESCRIPTOR_UNNAMED) && one->number >= 0)
            return_to_place(remaking, one);
        long rc = one->kind == DESCRIPTOR_EPOLL ? fill_epoll(one) : 0;
        if (rc < 0)
            return raw_fail(err, rc, "an event loop can't be put back");
    }
    return 0;
}

static void reopen(const struct descriptor *one, const char *path)
{
    install(one, one->original ? raw(SYS_dup, one->original->fd)
                               : raw_open(path, one->flags & OPEN_FLAGS));
}

/* A file that is read may lie anywhere, and another file system has its own inode numbers. */
static bool may_be_at(const struct descriptor *one, const char *path)
{
    struct stat now = {0};
    return (one->flags & O_ACCMODE) != O_RDONLY ||
           (raw_stat(path, &now) == 0 && now.st_dev == one->device);
}

static void reopen_if_moved(const struct descriptor *one, const struct frame *request)
{
    char text[PATH_MAX + 32], *path;
    struct bytes pairs = request->pairs, key, value;
    while (frame_next(&pairs, &key, &value)) {
        snprintf(text, sizeof text, "%.*s", (int)value.len, value.data);
        if (bytes_equal(key, "moved") && strtoull(text, &path, 10) == one->inode && *path == ':' &&
            may_be_at(one, path + 1))
            reopen(one, path + 1);
    }
}

static void reopen_if_removed(const struct descriptor *folder)
{
    struct stat now = {0};
    if (raw(SYS_fstat, folder->fd, &now) == 0 && !now.st_nlink)
        reopen(folder, folder->name.data);
}

void descriptors_let_go(const struct descriptors *all, int stand_in)
{
    for (const struct descriptor *one = all->items; one < all->items + all->count; one++)
        if (!descriptors_is_left_alone(all, one))
            raw(SYS_dup3, stand_in, one->fd, O_CLOEXEC);
}

int descriptors_rewind(const struct descriptors *all, const struct frame *request,
                       struct buf *answer, struct err *err)
{
    const struct remaking remaking = {all, request, answer};
    for (const struct descriptor *one = all->items; one < all->items + all->count; one++) {
        long rc = descriptors_is_left_alone(all, one) ? 0 : remake(&remaking, one);
        if (rc < 0)
            return raw_fail(err, rc, "descriptor %d can't be put back", one->fd);
        if (S_ISREG(one->mode) &&
            (one->kind == DESCRIPTOR_NAMED || one->kind == DESCRIPTOR_UNNAMED))
            reopen_if_moved(one, request);
        if (S_ISDIR(one->mode) && one->kind == DESCRIPTOR_NAMED)
            reopen_if_removed(one);
    }
    if (all->folder)
        raw(SYS_chdir, all->folder);
    descriptors_inherit_company(all);
    descriptors_retake_locks(all, NULL);
    return finish(&remaking, err);
}

static bool is_wanted(const struct descriptors *all, long fd)
{
    for (size_t i = 0; i < all->count; i++)
        if (all->items[i].fd == fd)
            return true;
    return false;
}

/* Moves it to a number that the image does not use. */
static long step_aside(const struct descriptors *all, int link_place, int *fd)
{
    int spare = STREAMS;
    while (spare == link_place || is_wanted(all, spare) || raw(SYS_fcntl, spare, F_GETFD) >= 0)
        spare++;
    long rc = raw(SYS_dup3, *fd, spare, O_CLOEXEC);
    if (rc >= 0) {
        raw(SYS_close, *fd);
        *fd = spare;
    }
    return rc;
}

/* With every wanted number taken, nothing that is opened in passing can land on one. */
static long hold_numbers(struct remaking *remaking, int *link, int link_place)
{
    const struct descriptors *all = remaking->all;
    long rc = step_aside(all, link_place, link);
    for (int i = 0; rc >= 0 && i < STREAMS; i++)
        rc = step_aside(all, link_place, &remaking->streams[i]);
    if (rc >= 0 && (rc = raw(SYS_dup3, *link, link_place, O_CLOEXEC)) >= 0) {
        raw(SYS_close, *link);
        *link = link_place;
    }
    for (size_t i = 0; rc >= 0 && i < all->count; i++)
        rc = raw(SYS_dup3, remaking->streams[0], all->items[i].fd, O_CLOEXEC);
    return rc;
}

static void enter_folder(const struct remaking *remaking)
{
    char buffer[PATH_MAX];
    const char *folder = remaking->all->folder;
    long rc = folder ? raw(SYS_chdir, moves_follow(remaking->request, folder, buffer)) : -ENOENT;
    if (rc < 0)
        warn(remaking->answer, rc, "the current folder", "");
}

int descriptors_restore(const struct descriptors *all, int *link, int link_place,
                        const struct frame *request, struct buf *answer, struct err *err)
{
    struct remaking remaking = {all, request, answer, {0, 1, 2}};
    descriptors_note_streams();
    long rc = hold_numbers(&remaking, link, link_place);
    if (rc < 0)
        return err_set(err, (int)rc, "limits.open_files leaves no room for its open files");
    enter_folder(&remaking);
    for (const struct descriptor *one = all->items; one < all->items + all->count; one++)
        if ((rc = remake(&remaking, one)) < 0)
            return raw_fail(err, rc, "its descriptor %d can't be made again", one->fd);
    for (int i = 0; i < STREAMS; i++)
        raw(SYS_close, remaking.streams[i]);
    return finish(&remaking, err);
}
