/* The broker answers bind() and connect() with a new socket, at an address of its choosing. This
 * carries the program's options over, and gives it the names that it expects. */
#include "sandbox/broker/loopback_names.h"
#include "sandbox/broker/requests.h"
#include "shim.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <stddef.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

static const struct option {
    int level;
    int name;
} carried[] = {
    {SOL_SOCKET, SO_KEEPALIVE},  {SOL_SOCKET, SO_OOBINLINE},
    {SOL_SOCKET, SO_RCVBUF},     {SOL_SOCKET, SO_SNDBUF},
    {SOL_SOCKET, SO_RCVLOWAT},   {SOL_SOCKET, SO_RCVTIMEO},
    {SOL_SOCKET, SO_SNDTIMEO},   {IPPROTO_IP, IP_TOS},
    {IPPROTO_TCP, TCP_NODELAY},  {IPPROTO_TCP, TCP_CORK},
    {IPPROTO_TCP, TCP_KEEPIDLE}, {IPPROTO_TCP, TCP_KEEPINTVL},
    {IPPROTO_TCP, TCP_KEEPCNT},  {IPPROTO_TCP, TCP_USER_TIMEOUT},
};
enum { CARRIED = sizeof carried / sizeof *carried };

struct value {
    int words[sizeof(struct timeval) / sizeof(int)];
    socklen_t len; /* 0 if the program has not set it */
};

int shim_listen(int fd, int backlog) REPLACES(listen);
int shim_accept(int fd, void *address, socklen_t *len) REPLACES(accept);
int shim_accept4(int fd, void *address, socklen_t *len, int flags) REPLACES(accept4);
int shim_getsockname(int fd, void *address, socklen_t *len) REPLACES(getsockname);
int shim_getpeername(int fd, void *address, socklen_t *len) REPLACES(getpeername);

static struct value read_option(int fd, struct option option)
{
    struct value value = {.len = sizeof value.words};
    if (getsockopt(fd, option.level, option.name, value.words, &value.len) < 0)
        value.len = 0;
    return value;
}

/* Only those that differ from a new socket's: to set a buffer's size stops its tuning. */
static void save_options(int fd, int family, struct value values[CARRIED])
{
    int blank = socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    for (size_t i = 0; blank >= 0 && i < CARRIED; i++) {
        struct value usual = read_option(blank, carried[i]), set = read_option(fd, carried[i]);
        if (memcmp(&usual, &set, sizeof set) != 0)
            values[i] = set;
    }
    if (blank >= 0)
        close(blank);
}

static void restore_options(int fd, struct value values[CARRIED])
{
    for (size_t i = 0; i < CARRIED; i++) {
        struct option option = carried[i];
        /* The kernel doubles these as they are set. */
        if (option.level == SOL_SOCKET && (option.name == SO_RCVBUF || option.name == SO_SNDBUF))
            values[i].words[0] /= 2;
        if (values[i].len)
            setsockopt(fd, option.level, option.name, values[i].words, values[i].len);
    }
}

static bool is_connected(int fd)
{
    union inet_address peer;
    socklen_t len = sizeof peer;
    return syscall(SYS_getpeername, fd, &peer, &len) == 0;
}

long shim_place_inet(long number, int fd, const struct sockaddr *address, socklen_t len)
{
    if (is_connected(fd)) {
        errno = number == SYS_connect ? EISCONN : EINVAL;
        return -1;
    }
    struct value values[CARRIED] = {0};
    save_options(fd, address->sa_family, values);
    /* A signal can interrupt the wait for the broker. */
    long rc = TEMP_FAILURE_RETRY(syscall(number, fd, address, len));
    if (rc < 0)
        return rc;
    restore_options(fd, values);
    /* The kernel never lets such a socket connect at once, and programs have come to rely on it. */
    if (number != SYS_connect || !(fcntl(fd, F_GETFL) & O_NONBLOCK))
        return 0;
    errno = EINPROGRESS;
    return -1;
}

int shim_listen(int fd, int backlog)
{
    return (int)TEMP_FAILURE_RETRY(syscall(SYS_listen, fd, backlog));
}

/* `room` is what the caller had for the address. Only a socket with no peer has a wildcard. */
static void translate(int fd, void *address, socklen_t room, const socklen_t *len)
{
    union inet_address real = {0}, seen;
    struct loopback_name name;
    if (!address || *len > room || *len > sizeof real)
        return;
    memcpy(&real, address, *len);
    if (!loopback_decode(&real, &name))
        return;
    int saved = errno, family = real.any.sa_family;
    bool wildcard = (name.kind & LOOPBACK_WILDCARD) && !is_connected(fd);
    seen = inet_address_of(family, wildcard ? INADDR_ANY : INADDR_LOOPBACK, name.port);
    if (family == AF_INET6 && (name.kind & LOOPBACK_IPV6))
        seen.v6.sin6_addr = wildcard ? in6addr_any : in6addr_loopback;
    memcpy(address, &seen, *len);
    errno = saved;
}

/* The caller's copy may be cut short, so this asks again. */
static void translate_unix(long number, int fd, void *address, socklen_t room, socklen_t *len)
{
    struct sockaddr_un whole = {0};
    socklen_t whole_len = sizeof whole;
    struct unix_name name = {0};
    int saved = errno;
    syscall(number, fd, &whole, &whole_len);
    memcpy(name.bytes, whole.sun_path, sizeof name.bytes);
    if (memmem(name.bytes, sizeof name.bytes, ABSTRACT_FILE, strlen(ABSTRACT_FILE)) &&
        TEMP_FAILURE_RETRY(ioctl(fd, BROKER_NAME_SOCKET, &name)) == 0) {
        memcpy(whole.sun_path, name.bytes, sizeof name.bytes);
        *len = (socklen_t)offsetof(struct sockaddr_un, sun_path) + name.len;
        memcpy(address, &whole, room < sizeof whole ? room : sizeof whole);
    }
    errno = saved;
}

static int ask_name(long number, int fd, void *address, socklen_t *len)
{
    socklen_t room = len ? *len : 0;
    int rc = (int)syscall(number, fd, address, len);
    if (rc < 0 || !len || room < sizeof(sa_family_t))
        return rc;
    if (((const struct sockaddr *)address)->sa_family == AF_UNIX)
        translate_unix(number, fd, address, room, len);
    else
        translate(fd, address, room, len);
    return rc;
}

int shim_getsockname(int fd, void *address, socklen_t *len)
{
    return ask_name(SYS_getsockname, fd, address, len);
}

int shim_getpeername(int fd, void *address, socklen_t *len)
{
    return ask_name(SYS_getpeername, fd, address, len);
}

/* Through the C library, where a thread can be cancelled as it waits. */
int shim_accept4(int fd, void *address, socklen_t *len, int flags)
{
    static function next;
    socklen_t room = address && len ? *len : 0;
    int taken = (int)shim_next(&next, "accept4")(fd, (long)address, (long)len, flags, 0, 0, 0);
    if (taken >= 0 && len)
        translate(taken, address, room, len);
    return taken;
}

int shim_accept(int fd, void *address, socklen_t *len)
{
    return shim_accept4(fd, address, len, 0);
}
