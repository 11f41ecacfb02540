#include "guest/native/descriptors.h"

#include "base/text.h"
#include "guest/native/pair_stamp.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <netinet/in.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/statfs.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>

#define DESCRIPTORS_MAX 65536
#define STORE_MAX (16 * MIB)
#define MEMORY_DEVICES 1 /* the major number of /dev/null, /dev/zero and /dev/urandom */
#define STREAMS 3
#define NAMED_IN_WARNING_MAX 4

static struct descriptor streams[STREAMS];
static bool has_inherited_company;

static bool identify(int fd, struct descriptor *one, struct stat *info)
{
    if (raw(SYS_fstat, fd, info) < 0)
        return false;
    *one = (struct descriptor){fd, DESCRIPTOR_OTHER, (int)raw(SYS_fcntl, fd, F_GETFL),
                               raw(SYS_fcntl, fd, F_GETFD) & FD_CLOEXEC};
    one->mode = info->st_mode;
    one->device = info->st_dev;
    one->inode = info->st_ino;
    return true;
}

static bool is_same_file(const struct descriptor *one, const struct descriptor *other)
{
    return one->inode == other->inode && one->device == other->device;
}

static bool is_same_end(const struct descriptor *one, const struct descriptor *other)
{
    return is_same_file(one, other) && !((one->flags ^ other->flags) & O_ACCMODE);
}

void descriptors_note_streams(void)
{
    for (int fd = 0; fd < STREAMS; fd++)
        identify(fd, &streams[fd], &(struct stat){0});
    has_inherited_company = false;
}

void descriptors_inherit_company(const struct descriptors *all)
{
    has_inherited_company = all->has_company;
}

/* One descriptor that is being looked at. */
struct look {
    struct descriptors *all;
    struct descriptor *one;
    const int *ours;
    int failure;
};

/* What `take` adds to the store, for the lines of the descriptor's fdinfo. */
static struct bytes read_fdinfo(struct look *look, void (*take)(void *, const char *))
{
    char path[48];
    struct buf *store = &look->all->store;
    size_t start = store->len;
    snprintf(path, sizeof path, "/proc/self/fdinfo/%d", look->one->fd);
    int rc = raw_each_line(path, take, look);
    if (rc < 0 && rc != -ENOENT)
        look->failure = rc;
    return (struct bytes){store->data + start, store->len - start};
}

/* What /proc calls it; empty if there is none. */
static const char *read_name(int fd, char name[PATH_MAX])
{
    char path[48];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    long len = raw(SYS_readlinkat, AT_FDCWD, path, name, PATH_MAX - 1);
    name[len < 0 ? 0 : len] = '\0';
    return name;
}

static int reopen(int fd, int flags)
{
    char path[48];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    return raw_open(path, flags);
}

static short poll_now(int fd)
{
    struct pollfd watch = {fd, POLLIN | POLLRDHUP};
    raw(SYS_ppoll, &watch, 1, &(struct timespec){0}, NULL, 0);
    return watch.revents;
}

/* "lock: 1: POSIX ADVISORY READ PID MAJOR:MINOR:INODE FIRST LAST", where LAST may be "EOF". */
static void take_lock(void *context, const char *line)
{
    const struct look *look = context;
    const char *inode = strrchr(line, ':');
    const char *range = inode ? strchr(inode, ' ') : NULL;
    if (!text_starts(line, "lock:") || !range)
        return;
    char *end;
    struct descriptor_lock lock = {strstr(line, "POSIX")    ? F_SETLK
                                   : strstr(line, "OFDLCK") ? F_OFD_SETLK
                                                            : 0,
                                   strstr(line, "WRITE"), strtoll(range, &end, 10)};
    lock.len = strstr(end, "EOF") ? 0 : strtoll(end, NULL, 10) - lock.start + 1;
    buf_add(&look->all->store, &lock, sizeof lock);
}

/* A fork shares every kind of lock but the process's own, which this question meets too. */
static bool may_have_own_lock(int fd)
{
    struct flock any = {.l_type = F_WRLCK};
    return raw(SYS_fcntl, fd, F_OFD_GETLK, &any) == 0 && any.l_type != F_UNLCK;
}

/* Is there nothing left to list? */
static bool is_listed(const struct descriptor *folder)
{
    _Alignas(uint64_t) char entry[NAME_MAX + 64];
    long len = raw(SYS_getdents64, folder->fd, entry, sizeof entry);
    raw(SYS_lseek, folder->fd, folder->number, SEEK_SET);
    return len == 0;
}

static void look_at_file(struct look *look, const struct stat *info)
{
    struct descriptor *one = look->one;
    bool is_regular = S_ISREG(one->mode), is_folder = S_ISDIR(one->mode);
    bool has_name = info->st_nlink > 0;
    if (look->all->is_for_image || is_folder) {
        char path[PATH_MAX];
        struct stat named = {0};
        has_name = raw_stat(read_name(one->fd, path), &named) == 0 && named.st_ino == one->inode;
        one->name = raw_keep(&look->all->store, path, strlen(path));
    }
    one->kind = has_name ? DESCRIPTOR_NAMED : is_regular ? DESCRIPTOR_UNNAMED : DESCRIPTOR_OTHER;
    one->number = is_regular || is_folder ? raw(SYS_lseek, one->fd, 0, SEEK_CUR) : -1;
    one->has_ended = is_folder && one->number > 0 && is_listed(one);
    if (is_regular && (look->all->is_for_image || may_have_own_lock(one->fd)))
        one->locks = read_fdinfo(look, take_lock);
}

static int socket_option(int fd, int level, int name)
{
    int value = 0;
    raw(SYS_getsockopt, fd, level, name, &value, &(socklen_t){sizeof value});
    return value;
}

static size_t count_waiting(int fd)
{
    int count = 0;
    raw(SYS_ioctl, fd, FIONREAD, &count);
    return (size_t)count;
}

static void look_at_socket(struct look *look)
{
    struct descriptor *one = look->one;
    struct sockaddr_storage own, peer;
    socklen_t own_len = sizeof own, peer_len = sizeof peer;
    bool is_connected = raw(SYS_getpeername, one->fd, &peer, &peer_len) == 0;
    if (raw(SYS_getsockname, one->fd, &own, &own_len) < 0)
        return;
    one->socket.domain = socket_option(one->fd, SOL_SOCKET, SO_DOMAIN);
    one->socket.type = socket_option(one->fd, SOL_SOCKET, SO_TYPE);
    one->socket.stamp = (uint32_t)socket_option(one->fd, SOL_SOCKET, PAIR_STAMP);
    one->socket.listens = socket_option(one->fd, SOL_SOCKET, SO_ACCEPTCONN);
    one->socket.only_ipv6 = socket_option(one->fd, IPPROTO_IPV6, IPV6_V6ONLY);
    one->name = raw_keep(&look->all->store, &own, own_len);
    one->has_ended = poll_now(one->fd) & POLLRDHUP;
    /* Of datagrams, only the first can be looked at. */
    bool may_be_pair = own_len == sizeof(sa_family_t) && peer_len == own_len &&
                       (one->socket.type == SOCK_STREAM || !count_waiting(one->fd));
    one->kind = !is_connected ? DESCRIPTOR_SOCKET
                : may_be_pair ? DESCRIPTOR_PAIR
                              : DESCRIPTOR_CONNECTION;
}

static void take_kernel_detail(void *context, const char *line)
{
    const struct look *look = context;
    struct descriptor *one = look->one;
    one->number |= (int64_t)(raw_field(line, "eventfd-count:", 16) | raw_field(line, "ticks:", 10));
    one->options |= raw_field(line, "eventfd-semaphore:", 10) ? EFD_SEMAPHORE : 0;
    one->options |= (int)raw_field(line, "clockid:", 10);
    if (!text_starts(line, "tfd:"))
        return;
    struct descriptor_watch watch = {(int)raw_field(line, "tfd:", 10),
                                     (uint32_t)raw_field(line, "events:", 16),
                                     raw_field(line, "data:", 16)};
    buf_add(&look->all->store, &watch, sizeof watch);
}

static void look_by_name(struct look *look, const struct stat *info)
{
    static const struct {
        const char *name;
        enum descriptor_kind kind;
    } objects[] = {
        {"anon_inode:[eventfd]", DESCRIPTOR_EVENT},
        {"anon_inode:[timerfd]", DESCRIPTOR_TIMER},
        {"anon_inode:[eventpoll]", DESCRIPTOR_EPOLL},
    };
    char name[PATH_MAX];
    struct descriptor *one = look->one;
    read_name(one->fd, name);
    for (size_t i = 0; i < COUNT_OF(objects); i++) {
        if (strcmp(name, objects[i].name) == 0) {
            one->kind = objects[i].kind;
            one->data = read_fdinfo(look, take_kernel_detail);
            raw(SYS_timerfd_gettime, one->fd, &one->timer);
            return;
        }
    }
    struct statfs home = {0};
    raw(SYS_fstatfs, one->fd, &home);
    if (home.f_type == PIPEFS_MAGIC && (one->flags & O_ACCMODE) != O_RDWR) {
        one->kind = DESCRIPTOR_PIPE;
        one->number = raw(SYS_fcntl, one->fd, F_GETPIPE_SZ);
        one->has_ended = poll_now(one->fd) & (POLLHUP | POLLERR);
    } else if (S_ISCHR(one->mode) ? major(info->st_rdev) == MEMORY_DEVICES
                                  : name[0] == '/' || (!name[0] && S_ISREG(one->mode) &&
                                                       home.f_type != ANON_INODE_FS_MAGIC)) {
        look_at_file(look, info);
    } else {
        one->name = raw_keep(&look->all->store, name, strlen(name));
        look->all->has_unknown_events |= !name[0] && home.f_type == ANON_INODE_FS_MAGIC;
    }
}

static void look_at(void *context, int fd)
{
    struct look *look = context;
    for (const int *ours = look->ours; *ours >= 0; ours++)
        if (*ours == fd)
            return;
    struct stat info = {0};
    struct descriptor *one = (void *)buf_reserve(&look->all->table, sizeof *one);
    if (!(look->one = one) || !identify(fd, one, &info))
        return;
    buf_commit(&look->all->table, sizeof *one);
    for (int i = 0; i < STREAMS; i++) {
        if (is_same_end(one, &streams[i])) {
            one->kind = DESCRIPTOR_STREAM;
            one->number = i;
            return;
        }
    }
    if (S_ISSOCK(one->mode) && !(one->flags & O_PATH))
        look_at_socket(look);
    else if (S_ISREG(one->mode) && (info.st_size || info.st_mode & ~(S_IFMT | 0600)))
        look_at_file(look, &info);
    else /* Some kernels show their own objects as empty, private files. */
        look_by_name(look, &info);
}

/* Duplicates share their flags, so a change to one shows in the other. */
static bool share_flags(const struct descriptor *one, const struct descriptor *other)
{
    raw(SYS_fcntl, one->fd, F_SETFL, one->flags ^ O_NONBLOCK);
    bool shared = raw(SYS_fcntl, other->fd, F_GETFL) != other->flags;
    raw(SYS_fcntl, one->fd, F_SETFL, one->flags);
    return shared;
}

static void find_original(const struct descriptors *all, struct descriptor *one)
{
    bool has_ends = one->kind == DESCRIPTOR_PIPE || S_ISSOCK(one->mode);
    if (one->kind == DESCRIPTOR_STREAM || one->kind == DESCRIPTOR_OTHER)
        return;
    for (const struct descriptor *other = all->items; other < one && !one->original; other++)
        if (!other->original && other->kind == one->kind && is_same_end(one, other) &&
            (has_ends || (one->flags == other->flags && one->number == other->number &&
                          share_flags(one, other))))
            one->original = other;
}

static bool is_single(const struct descriptor *one)
{
    return one->kind == DESCRIPTOR_PAIR && !one->original && !one->partner;
}

/* One whose other end is open, and can't be shown to be here, counts as a connection. */
static void find_socket_partner(const struct descriptors *all, struct descriptor *one)
{
    if (poll_now(one->fd) & POLLHUP)
        return;
    for (struct descriptor *other = one + 1; other < all->items + all->count; other++) {
        if (is_single(other) && one->socket.stamp && one->socket.stamp != PAIR_UNSTAMPED &&
            other->socket.stamp == one->socket.stamp) {
            one->partner = other;
            other->partner = one;
            return;
        }
    }
    one->kind = DESCRIPTOR_CONNECTION;
}

static void find_pipe_partner(const struct descriptors *all, struct descriptor *one)
{
    for (const struct descriptor *other = all->items; other < all->items + all->count; other++)
        if (other != one && !other->original && is_same_file(one, other))
            one->partner = other;
    one->is_foreign = !one->partner && !one->has_ended;
}

/* A pipe can't be looked into, so it is emptied and filled again. Nobody else is using it. */
static long copy_pipe(const struct descriptor *one, char *room, size_t len)
{
    AUTO_RAW_FD writer =
        one->partner ? (int)raw(SYS_dup, one->partner->fd) : reopen(one->fd, O_WRONLY | O_NONBLOCK);
    long count = writer < 0 ? writer : raw(SYS_read, one->fd, room, len);
    int rc = count < 0 ? 0 : raw_write_all(writer, room, (size_t)count);
    return rc < 0 ? rc : count;
}

static int copy_waiting(struct descriptors *all, struct descriptor *one)
{
    bool is_pipe = one->kind == DESCRIPTOR_PIPE;
    if (is_pipe ? (one->flags & O_ACCMODE) != O_RDONLY ||
                      !(one->has_ended || (one->partner && !all->has_company))
                : one->kind != DESCRIPTOR_PAIR)
        return 0;
    size_t len = count_waiting(one->fd);
    char *room = len ? buf_reserve(&all->store, len) : NULL;
    if (!room)
        return 0;
    long count = is_pipe ? copy_pipe(one, room, len)
                         : raw(SYS_recvfrom, one->fd, room, len, MSG_PEEK | MSG_DONTWAIT);
    if (count < 0)
        return (int)count;
    buf_commit(&all->store, (size_t)count);
    one->data = (struct bytes){room, (size_t)count};
    return 0;
}

static int relate(struct descriptors *all)
{
    struct descriptor *end = all->items + all->count;
    for (struct descriptor *one = all->items; one < end; one++)
        find_original(all, one);
    int rc = 0;
    for (struct descriptor *one = all->items; rc == 0 && one < end; one++) {
        if (is_single(one))
            find_socket_partner(all, one);
        if (one->kind == DESCRIPTOR_PIPE && !one->original)
            find_pipe_partner(all, one);
        if (!one->original)
            rc = copy_waiting(all, one);
    }
    return rc;
}

static bool has_children(void)
{
    siginfo_t unused;
    return raw(SYS_waitid, P_ALL, 0, &unused, WEXITED | WNOHANG | WNOWAIT, NULL) == 0;
}

int descriptors_note(struct descriptors *all, const int *ours, bool for_image, struct err *err)
{
    char folder[PATH_MAX];
    *all = (struct descriptors){.has_company = has_inherited_company || has_children(),
                                .is_for_image = for_image,
                                .table = raw_buf(DESCRIPTORS_MAX * sizeof *all->items),
                                .store = raw_buf(STORE_MAX)};
    if (raw(SYS_getcwd, folder, sizeof folder) > 0)
        all->folder = raw_keep(&all->store, folder, strlen(folder)).data;
    struct look look = {all, .ours = ours};
    int rc = raw_each_descriptor(look_at, &look);
    all->items = (struct descriptor *)all->table.data;
    all->count = all->table.len / sizeof *all->items;
    if (rc == 0)
        rc = look.failure ? look.failure : relate(all);
    if (rc == 0 && (all->table.overflowed || all->store.overflowed))
        rc = -ENOMEM;
    return rc < 0 ? raw_fail(err, rc, "the interpreter's open files can't be noted") : 0;
}

static long map_unnamed(struct descriptor *one)
{
    struct stat info = {0};
    AUTO_RAW_FD file = (one->flags & O_ACCMODE) == O_WRONLY ? reopen(one->fd, O_RDONLY)
                                                            : (int)raw(SYS_dup, one->fd);
    long rc = file < 0 ? file : raw(SYS_fstat, file, &info);
    if (rc == 0 && info.st_size &&
        (rc = raw(SYS_mmap, NULL, info.st_size, PROT_READ, MAP_PRIVATE, file, 0)) >= 0)
        one->data = (struct bytes){(const char *)rc, (size_t)info.st_size};
    return rc;
}

int descriptors_map_unnamed(struct descriptors *all, struct err *err)
{
    for (struct descriptor *one = all->items; one < all->items + all->count; one++) {
        long rc = one->kind == DESCRIPTOR_UNNAMED && !one->original ? map_unnamed(one) : 0;
        if (rc < 0)
            return raw_fail(err, rc, "the open file %s can't be read", one->name.data);
    }
    return 0;
}

void descriptors_free(struct descriptors *all)
{
    raw_buf_free(&all->table);
    raw_buf_free(&all->store);
}

/* Of sockets, only the pair with which an event loop wakes itself is made anew. */
bool descriptors_is_left_alone(const struct descriptors *all, const struct descriptor *one)
{
    /* An epoll set that stays would go on watching the old ones. */
    if (all->has_unknown_events)
        return true;
    one = one->original ? one->original : one;
    bool is_shared = !one->has_ended && (all->has_company || !one->partner);
    switch (one->kind) {
    case DESCRIPTOR_PIPE:
        return is_shared;
    case DESCRIPTOR_PAIR:
        return all->has_company || !one->partner ||
               !(one->flags & one->partner->flags & O_NONBLOCK);
    default:
        return one->kind != DESCRIPTOR_EVENT && one->kind != DESCRIPTOR_TIMER &&
               one->kind != DESCRIPTOR_EPOLL;
    }
}

static void add_mark_facts(const struct descriptors *all, struct buf *frame)
{
    bool has_sockets = false, has_unnamed_files = false;
    for (const struct descriptor *one = all->items; one < all->items + all->count; one++) {
        bool is_written = S_ISREG(one->mode) && (one->flags & O_ACCMODE) != O_RDONLY &&
                          (one->kind == DESCRIPTOR_NAMED || one->kind == DESCRIPTOR_UNNAMED);
        if (is_written)
            frame_add_number(frame, "writing", (int64_t)one->inode);
        else if (S_ISREG(one->mode) && one->kind == DESCRIPTOR_NAMED)
            frame_add_number(frame, "reading", (int64_t)one->inode);
        has_unnamed_files |= is_written && one->kind == DESCRIPTOR_UNNAMED;
        has_sockets |= S_ISSOCK(one->mode) && one->kind != DESCRIPTOR_STREAM && !one->original &&
                       !(one->partner && one->flags & O_NONBLOCK);
    }
    frame_add_number(frame, "unknown_events", all->has_unknown_events);
    frame_add_number(frame, "sockets", has_sockets);
    frame_add_number(frame, "unnamed_files", has_unnamed_files);
}

static void add_image_warnings(const struct descriptors *all, struct buf *frame)
{
    char text[256];
    size_t connections = 0, others = 0;
    bool has_foreign_pipes = false, loses_data = false;
    for (const struct descriptor *one = all->items; one < all->items + all->count; one++) {
        connections += one->kind == DESCRIPTOR_CONNECTION && !one->original;
        has_foreign_pipes |= one->is_foreign;
        loses_data |= one->partner && (one->flags & O_ACCMODE) != O_WRONLY &&
                      count_waiting(one->fd) > one->data.len;
        if (one->kind != DESCRIPTOR_OTHER || others++ >= NAMED_IN_WARNING_MAX)
            continue;
        snprintf(text, sizeof text, "descriptor %d (%.150s) does not come along", one->fd,
                 one->name.data ? one->name.data : "unknown");
        frame_add_text(frame, "warning", text);
    }
    if (has_foreign_pipes || all->has_company)
        frame_add_text(frame, "warning",
                       "the processes that the interpreter started do not come along");
    if (loses_data)
        frame_add_text(frame, "warning", "what waited in a pipe does not come along");
    snprintf(text, sizeof text, "open connections (%zu) do not come along, and read as closed",
             connections);
    if (connections)
        frame_add_text(frame, "warning", text);
}

void descriptors_add_facts(const struct descriptors *all, struct buf *frame)
{
    (all->is_for_image ? add_image_warnings : add_mark_facts)(all, frame);
}
