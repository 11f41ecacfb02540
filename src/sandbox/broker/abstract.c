#include "sandbox/broker/abstract.h"

#include "base/text.h"
#include "sandbox/broker/paths.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SOCKETS_MAX = 64, AUTOMATIC_NAMES = 1 << 20 };

struct entry {
    struct unix_name name;
    struct unix_name real; /* where its file was */
    int file;
    ino_t inode; /* of the run's socket */
    bool listens;
};

struct abstract_sockets {
    struct entry *entries;
    size_t count;
    unsigned serial;
};

struct abstract_sockets *abstract_sockets_new(void)
{
    return mem_alloc(sizeof(struct abstract_sockets));
}

static bool is_same(const struct unix_name *a, const struct unix_name *b)
{
    return a->len == b->len && memcmp(a->bytes, b->bytes, a->len) == 0;
}

static struct entry *find_name(const struct abstract_sockets *sockets, const struct unix_name *name)
{
    for (size_t i = 0; i < sockets->count; i++) {
        struct entry *entry = &sockets->entries[i];
        if (name->bytes[0] ? strncmp(entry->real.bytes, name->bytes, sizeof name->bytes) == 0
                           : is_same(&entry->name, name))
            return entry;
    }
    return NULL;
}

static struct entry *find_socket(const struct abstract_sockets *sockets, ino_t inode)
{
    for (size_t i = 0; i < sockets->count; i++)
        if (sockets->entries[i].inode == inode)
            return &sockets->entries[i];
    return NULL;
}

/* A socket of another type is refused for its type while ours is open, and ours sees nothing. */
static bool is_closed(const struct entry *entry)
{
    struct sockaddr_un exact = fd_address(entry->file);
    AUTO_FD other = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    return other >= 0 && connect(other, &exact, sizeof exact) < 0 && errno == ECONNREFUSED;
}

static void forget_closed(struct abstract_sockets *sockets)
{
    for (size_t i = sockets->count; i > 0; i--) {
        struct entry *entry = &sockets->entries[i - 1];
        if (!is_closed(entry))
            continue;
        fd_close(&entry->file);
        *entry = sockets->entries[--sockets->count];
    }
}

/* Five hexadecimal digits, as from the kernel. */
static struct unix_name unused_name(struct abstract_sockets *sockets)
{
    struct unix_name name = {.len = 6};
    do
        snprintf(name.bytes + 1, name.len, "%05x", sockets->serial++ % AUTOMATIC_NAMES);
    while (find_name(sockets, &name));
    return name;
}

/* Returns the file. The run can swap it before we open it, so whoever connects checks the peer. */
static int bind_unlinked(const struct call *call, int ours, struct unix_name *real)
{
    const char *path = call->config->private_folder;
    AUTO_FD folder = path ? fd_open_real(AT_FDCWD, path, O_PATH | O_DIRECTORY) : -1;
    if (folder < 0)
        return -EACCES;
    struct sockaddr_un address = {AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s" ABSTRACT_FILE "%u",
             fd_path(folder).text, call->abstract->serial++);
    memcpy(real->bytes, address.sun_path, sizeof real->bytes);
    if (bind(ours, &address, sizeof address) < 0)
        return -errno;
    AUTO_FD file = (int)call_result(open(address.sun_path, O_PATH | O_NOFOLLOW | O_CLOEXEC));
    struct stat info;
    if (unlink(address.sun_path) < 0 || (file >= 0 && fstat(file, &info) < 0))
        return -errno;
    return file < 0 || (S_ISSOCK(info.st_mode) && info.st_nlink == 0) ? fd_take(&file) : -EACCES;
}

int abstract_bind(struct call *call, ino_t theirs, struct unix_name name)
{
    struct abstract_sockets *sockets = call->abstract;
    if (find_socket(sockets, theirs))
        return -EINVAL;
    struct entry entry = {name.len ? name : unused_name(sockets)};
    if (sockets->count == SOCKETS_MAX || find_name(sockets, &entry.name))
        forget_closed(sockets);
    if (find_name(sockets, &entry.name))
        return -EADDRINUSE;
    if (sockets->count == SOCKETS_MAX)
        return -ENOBUFS;
    AUTO_FD ours = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    AUTO_FD file = ours < 0 ? -errno : bind_unlinked(call, ours, &entry.real);
    if (file < 0)
        return file;
    /* It listens from now on: a copy kept for later would hold the name after the run closed it. */
    struct stat info;
    if (fstat(ours, &info) < 0 || listen(ours, SOMAXCONN) < 0)
        return -errno;
    entry.inode = info.st_ino;
    entry.file = fd_take(&file);
    sockets->entries = mem_resize(sockets->entries, sockets->count + 1, sizeof entry);
    sockets->entries[sockets->count++] = entry;
    return fd_take(&ours);
}

void abstract_listen(struct abstract_sockets *sockets, ino_t theirs)
{
    struct entry *entry = find_socket(sockets, theirs);
    if (entry)
        entry->listens = true;
}

int abstract_find(const struct abstract_sockets *sockets, const struct unix_name *name)
{
    const struct entry *entry = find_name(sockets, name);
    return !entry ? -ENOENT : entry->listens ? entry->file : -ECONNREFUSED;
}

long broker_name_socket(struct call *call)
{
    struct unix_name real;
    int rc = call_read(call, call->args[2], &real, sizeof real);
    if (rc < 0)
        return rc;
    const struct entry *entry = real.bytes[0] ? find_name(call->abstract, &real) : NULL;
    return entry ? call_write(call, call->args[2], &entry->name, sizeof entry->name) : -ENOENT;
}
