#include "sandbox/broker/loopback.h"

#include "base/fd.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { PORTS_MAX = 96, PORT_TRIES = 16, HANDSHAKE_MS = 20, DESCRIPTORS_SEARCHED_MAX = 16384 };

struct port {
    struct loopback_name name;
    uint32_t real_host;
    uint16_t real_port;
    ino_t inode;    /* of the run's socket */
    int keeper;     /* bound to the same place, and never given to the run */
    int unlistened; /* the run's socket; -1 once it listens, so that the run can close it */
    bool in_use;    /* as of the last search */
};

struct loopback {
    const struct tree *tree;
    uint16_t taken_port;
    struct port *ports;
    size_t count;
};

struct loopback *loopback_new(const struct tree *tree, uint16_t taken_port)
{
    struct loopback *loopback = mem_alloc(sizeof *loopback);
    *loopback = (struct loopback){tree, taken_port};
    return loopback;
}

bool loopback_parse(const union inet_address *address, struct loopback_name *name)
{
    /* A static program sees the real names, and hands them back. */
    if (loopback_decode(address, name))
        return true;
    uint32_t host;
    name->port = ntohs(address->v4.sin_port);
    if (inet_address_v4(address, &host)) {
        name->kind = host == INADDR_ANY ? LOOPBACK_WILDCARD : 0;
        return host == INADDR_ANY || host >> 24 == IN_LOOPBACKNET;
    }
    if (address->any.sa_family != AF_INET6)
        return false;
    bool wildcard = IN6_IS_ADDR_UNSPECIFIED(&address->v6.sin6_addr);
    name->kind = LOOPBACK_IPV6 | (wildcard ? LOOPBACK_WILDCARD : 0);
    return wildcard || IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
}

static int set_option(int fd, int level, int option, int value)
{
    return setsockopt(fd, level, option, &value, sizeof value) < 0 ? -errno : 0;
}

static int share_port(int fd, bool shared)
{
    return set_option(fd, SOL_SOCKET, SO_REUSEADDR, shared);
}

int loopback_socket(int family)
{
    AUTO_FD fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, "lo", sizeof "lo") < 0)
        return -errno;
    int rc = family == AF_INET6 ? set_option(fd, IPPROTO_IPV6, IPV6_V6ONLY, 0) : 0;
    return rc < 0 ? rc : fd_take(&fd);
}

static int bind_to(int fd, int family, uint32_t host, uint16_t port)
{
    union inet_address address = inet_address_of(family, host, port);
    return bind(fd, &address.any, inet_address_size(family)) < 0 ? -errno : 0;
}

static void close_port(struct port *port)
{
    fd_close(&port->unlistened);
    fd_close(&port->keeper);
}

static void forget(struct loopback *loopback, struct port *port)
{
    close_port(port);
    *port = loopback->ports[--loopback->count];
}

static struct port *find_socket(const struct loopback *loopback, ino_t inode)
{
    for (size_t i = 0; i < loopback->count; i++)
        if (loopback->ports[i].inode == inode)
            return &loopback->ports[i];
    return NULL;
}

/* Returns how many descriptors it looked at. */
static size_t mark_held_by(struct loopback *loopback, pid_t pid, size_t most)
{
    char path[32];
    snprintf(path, sizeof path, "%d/fd", pid);
    AUTO_DIR fds = fd_open_dir(loopback->tree->proc_fd, path);
    size_t seen = 1;
    for (struct dirent *entry; fds && seen < most && (entry = fd_next_entry(fds)); seen++) {
        char link[32] = "";
        if (readlinkat(dirfd(fds), entry->d_name, link, sizeof link - 1) < 0 ||
            !text_starts(link, "socket:["))
            continue;
        struct port *port = find_socket(loopback, strtoull(link + strlen("socket:["), NULL, 10));
        if (port)
            port->in_use = true;
    }
    return seen;
}

/* Nothing tells us when the run closes a socket, so we look. One that we miss can no longer be
 * reached by the run, and that is all. */
static void forget_closed(struct loopback *loopback)
{
    CLEANUP(tree_list_free) struct tree_list members = {0};
    tree_list(loopback->tree, &members);
    for (size_t i = 0; i < loopback->count; i++)
        loopback->ports[i].in_use = false;
    size_t left = DESCRIPTORS_SEARCHED_MAX;
    for (size_t i = 0; i < members.count && left > 0; i++)
        left -= mark_held_by(loopback, members.pids[i], left);
    for (size_t i = loopback->count; i > 0 && left > 0 && !members.error; i--)
        if (!loopback->ports[i - 1].in_use)
            forget(loopback, &loopback->ports[i - 1]);
}

/* Servers bind a port once for each version of IP, so those never collide. */
static bool is_taken(const struct loopback *loopback, struct loopback_name name)
{
    for (size_t i = 0; i < loopback->count; i++) {
        struct loopback_name other = loopback->ports[i].name;
        if (other.port == name.port && !((other.kind ^ name.kind) & LOOPBACK_IPV6))
            return true;
    }
    return name.port && name.port == loopback->taken_port;
}

/* The keeper does not share, so the kernel picks a port that nobody has here or on a wildcard. */
static int reserve(struct port *port)
{
    struct sockaddr_in real = {0};
    socklen_t len = sizeof real;
    port->real_host = loopback_real_host(port->name);
    if ((port->keeper = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) < 0)
        return -errno;
    int rc = bind_to(port->keeper, AF_INET, port->real_host, 0);
    /* In a fork of a template, getsockname() is the shim's, and gives the name that the run sees.
     */
    if (rc == 0 && syscall(SYS_getsockname, port->keeper, &real, &len) < 0)
        rc = -errno;
    port->real_port = ntohs(real.sin_port);
    port->name.port = port->name.port ? port->name.port : port->real_port;
    return rc;
}

static int reserve_untaken(const struct loopback *loopback, struct loopback_name name,
                           struct port *port)
{
    for (int tries = 0; tries < PORT_TRIES; tries++) {
        close_port(port);
        port->name = name;
        int rc = reserve(port);
        if (rc < 0 || !is_taken(loopback, port->name))
            return rc;
    }
    return -EADDRINUSE;
}

static int bind_beside_keeper(struct port *port, int family)
{
    struct stat info;
    if ((port->unlistened = loopback_socket(family)) < 0)
        return port->unlistened;
    if (fstat(port->unlistened, &info) < 0)
        return -errno;
    port->inode = info.st_ino;
    if (share_port(port->unlistened, true) < 0 || share_port(port->keeper, true) < 0)
        return -errno;
    int rc = bind_to(port->unlistened, family, port->real_host, port->real_port);
    return rc < 0 ? rc : share_port(port->keeper, false);
}

int loopback_bind(struct loopback *loopback, ino_t theirs, int family, struct loopback_name name)
{
    if (find_socket(loopback, theirs))
        return -EINVAL;
    if (loopback->count == PORTS_MAX || is_taken(loopback, name))
        forget_closed(loopback);
    if (is_taken(loopback, name))
        return -EADDRINUSE;
    if (loopback->count == PORTS_MAX)
        return -ENOBUFS;
    struct port port = {.keeper = -1, .unlistened = -1};
    int rc = reserve_untaken(loopback, name, &port);
    if (rc == 0)
        rc = bind_beside_keeper(&port, family);
    if (rc == 0 && (rc = fcntl(port.unlistened, F_DUPFD_CLOEXEC, 0)) < 0)
        rc = -errno;
    if (rc < 0) {
        close_port(&port);
        return rc;
    }
    loopback->ports = mem_resize(loopback->ports, loopback->count + 1, sizeof port);
    loopback->ports[loopback->count++] = port;
    return rc;
}

/* The keeper must share for a moment. If the run's socket still listens after that moment, nobody
 * else began to in it: only we can make it listen again. */
static int listen_beside_keeper(const struct port *port)
{
    int listens = 0;
    socklen_t len = sizeof listens;
    /* We can't wait in connect() for room in the queue, so it is as long as can be. */
    if (share_port(port->unlistened, true) < 0 || share_port(port->keeper, true) < 0 ||
        listen(port->unlistened, SOMAXCONN) < 0 || share_port(port->keeper, false) < 0 ||
        getsockopt(port->unlistened, SOL_SOCKET, SO_ACCEPTCONN, &listens, &len) < 0)
        return -errno;
    return listens ? 0 : -EINVAL;
}

int loopback_listen(struct loopback *loopback, ino_t theirs)
{
    struct port *port = find_socket(loopback, theirs);
    if (!port || port->unlistened < 0)
        return port ? 0 : -EDESTADDRREQ;
    int rc = listen_beside_keeper(port);
    fd_close(&port->unlistened);
    if (rc < 0)
        forget(loopback, port);
    return rc;
}

static bool answers(const struct port *port, struct loopback_name name, bool dual_stack)
{
    if (port->unlistened >= 0 || port->name.port != name.port)
        return false;
    return dual_stack ? port->name.kind == (LOOPBACK_IPV6 | LOOPBACK_WILDCARD) &&
                            !(name.kind & LOOPBACK_IPV6)
                      : !((port->name.kind ^ name.kind) & LOOPBACK_IPV6);
}

/* The handshake ends here, while the keeper stands. A later try could find someone else there. */
static int dial(const struct port *server, int family, struct loopback_name source)
{
    AUTO_FD fd = loopback_socket(family);
    int rc = fd < 0 ? fd : set_option(fd, IPPROTO_IP, IP_BIND_ADDRESS_NO_PORT, 1);
    bool is_plain = !source.kind && !source.port;
    if (rc == 0)
        rc = bind_to(fd, family, is_plain ? INADDR_LOOPBACK : loopback_real_host(source), 0);
    if (rc < 0)
        return rc;
    union inet_address address = inet_address_of(family, server->real_host, server->real_port);
    if (connect(fd, &address.any, inet_address_size(family)) < 0 && errno != EINPROGRESS)
        return -errno;
    if (poll(&(struct pollfd){fd, POLLOUT}, 1, HANDSHAKE_MS) != 1)
        return -ETIMEDOUT;
    int error = 0;
    socklen_t len = sizeof error;
    if (getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &len) < 0)
        return -errno;
    return error ? -error : fd_take(&fd);
}

int loopback_connect(struct loopback *loopback, ino_t theirs, int family, struct loopback_name name)
{
    struct port *bound = find_socket(loopback, theirs);
    if (bound && bound->unlistened < 0)
        return -EISCONN;
    struct loopback_name source = {name.kind & LOOPBACK_IPV6, bound ? bound->name.port : 0};
    int fd = -ECONNREFUSED;
    for (int dual_stack = 0; dual_stack <= 1; dual_stack++)
        for (size_t i = 0; i < loopback->count && fd == -ECONNREFUSED; i++)
            if (answers(&loopback->ports[i], name, dual_stack))
                fd = dial(&loopback->ports[i], family, source);
    return fd;
}
