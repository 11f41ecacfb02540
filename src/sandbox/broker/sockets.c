#include "sandbox/broker/sockets.h"

#include "base/path.h"
#include "base/text.h"
#include "sandbox/broker/abstract.h"
#include "sandbox/broker/loopback.h"
#include "sandbox/broker/name_server.h"
#include "sandbox/broker/outward.h"
#include "sandbox/broker/paths.h"
#include "sandbox/landlock.h"
#include "sandbox/process.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

enum { NAMES_MAX = 4096, UNLISTENED_MAX = 32 };

#define STREAM (SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC)

struct address {
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
        union inet_address inet;
        struct sockaddr_un local;
        char bytes[sizeof(struct sockaddr_storage) + 1]; /* so that a path always ends */
    };
    socklen_t len;
    ino_t socket; /* the inode of the caller's */
    bool is_tcp;
    bool is_datagram; /* an internet address, for a Unix socket: see name_server.h */
};

struct file_id {
    dev_t device;
    ino_t inode;
};

struct unix_sockets {
    int unlistened[UNLISTENED_MAX]; /* a ring; -1 where empty */
    struct file_id *names;          /* a ring of the socket files that we made */
    size_t bound_count;
};

struct unix_sockets *unix_sockets_new(void)
{
    struct unix_sockets *sockets = mem_alloc(sizeof *sockets);
    for (size_t i = 0; i < UNLISTENED_MAX; i++)
        sockets->unlistened[i] = -1;
    return sockets;
}

static int identify(int fd, struct file_id *id)
{
    struct stat info;
    if (fstat(fd, &info) < 0)
        return -errno;
    *id = (struct file_id){info.st_dev, info.st_ino};
    return 0;
}

static bool is_file(int fd, struct file_id id)
{
    struct file_id its = {0};
    return identify(fd, &its) == 0 && its.device == id.device && its.inode == id.inode;
}

/* Returns its family. In the host's network the filter leaves no other sockets than these. */
static int examine_socket(struct call *call, struct file_id *id, bool *is_tcp)
{
    char protocol[32] = "";
    AUTO_FD theirs = call_open_fd(call, (int)call->args[0]);
    int rc = theirs < 0 ? theirs : identify(theirs, id);
    if (rc < 0)
        return rc;
    if (getxattr(fd_path(theirs).text, "system.sockprotoname", protocol, sizeof protocol - 1) < 0)
        return -ENOTSOCK;
    *is_tcp = text_starts(protocol, "TCP");
    return text_starts(protocol, "UNIX") ? AF_UNIX : text_ends(protocol, "v6") ? AF_INET6 : AF_INET;
}

static int read_address(struct call *call, struct address *address)
{
    struct file_id id = {0};
    memset(address, 0, sizeof *address);
    int family = examine_socket(call, &id, &address->is_tcp);
    if (family < 0)
        return family;
    address->socket = id.inode;
    address->len = (socklen_t)call->args[2];
    if (address->len < sizeof(sa_family_t) || address->len > sizeof(struct sockaddr_storage))
        return -EINVAL;
    int rc = call_read(call, call->args[1], address->bytes, address->len);
    if (rc < 0)
        return rc;
    bool is_inet = address->any.sa_family == AF_INET || address->any.sa_family == AF_INET6;
    address->is_datagram = family == AF_UNIX && is_inet && call->name_server;
    if (address->any.sa_family != family && !address->is_datagram)
        return -EAFNOSUPPORT;
    return family == AF_UNIX && address->len > sizeof address->local ? -EINVAL : 0;
}

static const char *unix_path(const struct address *address)
{
    return address->bytes + offsetof(struct sockaddr_un, sun_path);
}

static struct unix_name unix_name(const struct address *address)
{
    struct unix_name name = {address->len - (unsigned)offsetof(struct sockaddr_un, sun_path)};
    memcpy(name.bytes, unix_path(address), name.len);
    return name;
}

/* For addresses with no path. A report on a path would tell whether it exists. */
static long refuse(struct call *call, const struct address *address)
{
    char host[INET6_ADDRSTRLEN], target[sizeof address->bytes + 8];
    if (address->any.sa_family == AF_INET)
        snprintf(target, sizeof target, "%s:%u",
                 inet_ntop(AF_INET, &address->v4.sin_addr, host, sizeof host),
                 ntohs(address->v4.sin_port));
    else if (address->any.sa_family == AF_INET6)
        snprintf(target, sizeof target, "[%s]:%u",
                 inet_ntop(AF_INET6, &address->v6.sin6_addr, host, sizeof host),
                 ntohs(address->v6.sin6_port));
    else if (address->any.sa_family == AF_UNIX)
        snprintf(target, sizeof target, "@%s", unix_path(address) + 1);
    else
        return -EAFNOSUPPORT;
    call_report(call, "network", target);
    return -EACCES;
}

/* Takes `ours`, which may be a negative errno. */
static long hand_over(struct call *call, int ours)
{
    AUTO_FD taken = ours;
    return taken < 0 ? taken : call_replace_socket(call, taken);
}

static bool is_proxy(const struct call *call, const struct address *address)
{
    static const uint8_t mapped_loopback[16] = {[10] = 0xff, 0xff, 127, 0, 0, 1};
    uint16_t port = htons(call->config->proxy_port);
    if (address->any.sa_family == AF_INET6)
        return port && address->v6.sin6_port == port &&
               memcmp(&address->v6.sin6_addr, mapped_loopback, sizeof mapped_loopback) == 0;
    return port && address->any.sa_family == AF_INET && address->v4.sin_port == port &&
           address->v4.sin_addr.s_addr == htonl(INADDR_LOOPBACK);
}

/* A work directory may also hold sockets of the host's, and of other runs. */
static bool was_bound_here(const struct unix_sockets *sockets, int file)
{
    struct file_id id = {0};
    if (identify(file, &id) < 0)
        return false;
    for (size_t i = 0; i < sockets->bound_count && i < NAMES_MAX; i++)
        if (sockets->names[i].device == id.device && sockets->names[i].inode == id.inode)
            return true;
    return false;
}

static long connect_file(struct call *call, int file)
{
    struct sockaddr_un exact = fd_address(file);
    struct ucred peer;
    socklen_t len = sizeof peer;
    AUTO_FD ours = socket(AF_UNIX, STREAM, 0);
    if (ours < 0 || connect(ours, &exact, sizeof exact) < 0 ||
        getsockopt(ours, SOL_SOCKET, SO_PEERCRED, &peer, &len) < 0)
        return -errno;
    /* Inode numbers are used again, but only we call listen() for the run. */
    return peer.pid == getpid() ? call_replace_socket(call, ours) : -ENOENT;
}

static long connect_path(struct call *call, const char *path)
{
    AUTO_FD file = call_resolve(call, AT_FDCWD, path, true);
    if (file < 0)
        return file;
    bool is_own = call_owns(call, file) && was_bound_here(call->sockets, file);
    return is_own ? connect_file(call, file) : -ENOENT;
}

static long connect_unix(struct call *call, const struct address *address)
{
    struct unix_name name = unix_name(address);
    int file = abstract_find(call->abstract, &name);
    if (file != -ENOENT)
        return file < 0 ? file : connect_file(call, file);
    if (name.bytes[0])
        return connect_path(call, unix_path(address));
    /* Programs that wait for a server of their own try again on this error. */
    refuse(call, address);
    return -ECONNREFUSED;
}

/* The socket stands in for a UDP one. Resolvers try other addresses only to sort them, so a
 * refusal is not reported. */
static long connect_datagram(struct call *call, const struct address *address)
{
    if (ntohs(address->v4.sin_port) != NAME_SERVER_PORT)
        return -EACCES;
    return hand_over(call, name_server_connect(call->name_server));
}

static long connect_inet(struct call *call, const struct address *address)
{
    struct loopback_name name;
    if (is_proxy(call, address))
        return outward_to_proxy(call);
    if (!loopback_parse(&address->inet, &name))
        return call->outward ? outward_connect(call, &address->inet) : refuse(call, address);
    int ours = loopback_connect(call->loopback, address->socket, address->any.sa_family, name);
    if (ours == -ECONNREFUSED && outward_covers_loopback(call, &address->inet))
        return outward_connect(call, &address->inet);
    return hand_over(call, ours);
}

/* With this option only a listener is in the way, and ours is in the run's network. */
static bool run_listens(const struct address *address)
{
    int on = 1;
    AUTO_FD probe = socket(address->any.sa_family, STREAM, 0);
    return setsockopt(probe, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
           bind(probe, &address->any, address->len) < 0 && errno == EADDRINUSE;
}

/* The run's own network is the wall, whatever the caller has made of its arguments by then. */
static long connect_in_own_network(struct call *call)
{
    struct address address;
    struct loopback_name name;
    if (!call->outward || read_address(call, &address) < 0 || !address.is_tcp)
        return CALL_CONTINUE;
    bool stays = loopback_parse(&address.inet, &name) &&
                 (!outward_covers_loopback(call, &address.inet) || run_listens(&address));
    return stays ? CALL_CONTINUE : outward_connect(call, &address.inet);
}

long broker_connect(struct call *call)
{
    if (!call->config->leader)
        return connect_in_own_network(call);
    struct address address;
    int rc = read_address(call, &address);
    if (rc < 0)
        return rc;
    if (address.is_datagram)
        return connect_datagram(call, &address);
    return address.any.sa_family == AF_UNIX ? connect_unix(call, &address)
                                            : connect_inet(call, &address);
}

static int bind_within(int folder, int ours, const struct address *address)
{
    CLEANUP(landlock_free) struct landlock rules = {.fd = -1};
    int rc = landlock_new(&rules, 0, NULL);
    if (rc == 0)
        rc = landlock_allow_fd(&rules, folder, LANDLOCK_MAKE_SOCK, NULL);
    if (rc == 0)
        rc = landlock_enter(rules.fd, NULL);
    return rc < 0 ? rc : (int)call_result(bind(ours, &address->any, address->len));
}

/* The socket must bear the very name that the caller gave, since programs ask for it and pass it
 * on. So the kernel walks the path a second time, when a link in it may have been swapped. A child
 * does that, which Landlock lets make a socket nowhere but in the folder that we checked. */
static int bind_as_caller(struct call *call, int folder, int ours, const struct address *address)
{
    long mask = call_status(call, "Umask", 8);
    AUTO_FD their_cwd = mask < 0 ? (int)mask : call_open(call, "cwd", O_PATH);
    if (their_cwd < 0)
        return their_cwd;
    pid_t child = process_clone(0);
    if (child == 0) {
        umask((mode_t)mask);
        bool lost = unix_path(address)[0] != '/' && fchdir(their_cwd) < 0;
        _exit(lost ? errno : -bind_within(folder, ours, address));
    }
    int status;
    if (child < 0 || TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0)
        return -errno;
    return WIFEXITED(status) ? -WEXITSTATUS(status) : -EIO;
}

static void remember_bound(struct unix_sockets *sockets, int ours, struct file_id name)
{
    size_t count = sockets->bound_count++;
    if (count < NAMES_MAX)
        sockets->names = mem_resize(sockets->names, count + 1, sizeof name);
    sockets->names[count % NAMES_MAX] = name;
    fd_close(&sockets->unlistened[count % UNLISTENED_MAX]);
    sockets->unlistened[count % UNLISTENED_MAX] = ours;
}

static long bind_unix(struct call *call, const struct address *address)
{
    AUTO_FREE char *parent = path_parent(unix_path(address));
    AUTO_FD folder = call_resolve(call, AT_FDCWD, parent, true);
    if (folder < 0)
        return folder;
    if (!call_owns(call, folder))
        return -EACCES;
    AUTO_FD ours = socket(AF_UNIX, STREAM, 0);
    int rc = ours < 0 ? -errno : bind_as_caller(call, folder, ours, address);
    AUTO_FD file = rc < 0 ? rc : call_resolve(call, AT_FDCWD, unix_path(address), false);
    struct file_id name = {0};
    rc = file < 0 ? file : identify(file, &name);
    if (rc == 0)
        rc = call_replace_socket(call, ours);
    if (rc == 0)
        remember_bound(call->sockets, fd_take(&ours), name);
    return rc;
}

long broker_bind(struct call *call)
{
    struct address address;
    int rc = read_address(call, &address);
    if (rc < 0)
        return rc;
    if (address.is_datagram)
        return -EACCES;
    if (address.any.sa_family == AF_UNIX && unix_path(&address)[0])
        return bind_unix(call, &address);
    if (address.any.sa_family == AF_UNIX)
        return hand_over(call, abstract_bind(call, address.socket, unix_name(&address)));
    struct loopback_name name;
    if (loopback_parse(&address.inet, &name))
        return hand_over(
            call, loopback_bind(call->loopback, address.socket, address.any.sa_family, name));
    return refuse(call, &address);
}

/* A socket with no name gets a wildcard and any port, as it would from the kernel. */
static long listen_inet(struct call *call, ino_t theirs, int family)
{
    int rc = loopback_listen(call->loopback, theirs);
    if (rc != -EDESTADDRREQ)
        return rc;
    struct loopback_name any = {LOOPBACK_WILDCARD | (family == AF_INET6 ? LOOPBACK_IPV6 : 0)};
    struct file_id id = {0};
    AUTO_FD ours = loopback_bind(call->loopback, theirs, family, any);
    rc = ours < 0 ? ours : identify(ours, &id);
    if (rc == 0)
        rc = loopback_listen(call->loopback, id.inode);
    return rc < 0 ? rc : call_replace_socket(call, ours);
}

long broker_listen(struct call *call)
{
    struct file_id id = {0};
    bool is_tcp;
    int family = examine_socket(call, &id, &is_tcp);
    if (family != AF_UNIX)
        return family < 0 ? family : listen_inet(call, id.inode, family);
    abstract_listen(call->abstract, id.inode);
    for (size_t i = 0; i < UNLISTENED_MAX; i++) {
        int *held = &call->sockets->unlistened[i];
        if (*held < 0 || !is_file(*held, id))
            continue;
        /* We can't wait in connect() for room in the queue, so it is as long as can be. */
        long rc = call_result(listen(*held, SOMAXCONN));
        fd_close(held);
        return rc;
    }
    /* It listens already; or it has no name, and accept() will say so. */
    return 0;
}
