/* The broker answers bind() and connect() with a new socket, at an address of its choosing. This
 * gives the program the names that it expects. */
#include "sandbox/broker/loopback_names.h"
#include "sandbox/broker/requests.h"
#include "shim.h"

#include <errno.h>
#include <stddef.h>
#include <sys/syscall.h>
#include <unistd.h>

int shim_listen(int fd, int backlog) REPLACES(listen);
int shim_accept(int fd, void *address, socklen_t *len) REPLACES(accept);
int shim_accept4(int fd, void *address, socklen_t *len, int flags) REPLACES(accept4);
int shim_getsockname(int fd, void *address, socklen_t *len) REPLACES(getsockname);
int shim_getpeername(int fd, void *address, socklen_t *len) REPLACES(getpeername);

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
    bool wildcard = (name.kind & LOOPBACK_WILDCARD) && !shim_is_connected(fd);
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
    shim_name_datagram(fd, address, room, len);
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
