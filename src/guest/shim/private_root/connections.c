/* With the network on, the broker looks at each connect(), and may answer with a new socket. */
#include "../shim.h"
#include "sandbox/broker/loopback_names.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/syscall.h>

int shim_connect(int fd, const void *address, socklen_t len) REPLACES(connect);

static bool leaves_the_run(int fd, const union inet_address *address, socklen_t len)
{
    uint32_t host;
    int type = 0;
    socklen_t type_len = sizeof type;
    if (!address || len < sizeof address->v4 || len < inet_address_size(address->any.sa_family))
        return false;
    bool outside = inet_address_v4(address, &host)
                       ? host != INADDR_ANY && host >> 24 != IN_LOOPBACKNET
                       : address->any.sa_family == AF_INET6 &&
                             !IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr) &&
                             !IN6_IS_ADDR_UNSPECIFIED(&address->v6.sin6_addr);
    return outside && getsockopt(fd, SOL_SOCKET, SO_TYPE, &type, &type_len) == 0 &&
           type == SOCK_STREAM;
}

int shim_connect(int fd, const void *address, socklen_t len)
{
    static function next;
    if (leaves_the_run(fd, address, len))
        return (int)shim_place_inet(SYS_connect, fd, address, len);
    /* A signal can interrupt the wait for the broker, where the kernel would not have waited. */
    for (;;) {
        int rc = (int)shim_next(&next, "connect")(fd, (long)address, len, 0, 0, 0, 0);
        if (rc == 0 || errno != EINTR || !(fcntl(fd, F_GETFL) & O_NONBLOCK))
            return rc;
    }
}
