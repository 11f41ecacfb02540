/* With the network on, the broker gives a Unix socket in the place of a UDP one, which leads to its
 * name server or nowhere. Resolvers such as c-ares look at a socket's addresses, and check where an
 * answer came from. */
#include "sandbox/broker/loopback_names.h"
#include "sandbox/broker/requests.h"
#include "shim.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

ssize_t shim_recvfrom(int fd, void *data, size_t size, int flags, void *address, socklen_t *len)
    REPLACES(recvfrom);
ssize_t shim_sendto(int fd, const void *data, size_t size, int flags, const void *address,
                    socklen_t len) REPLACES(sendto);

static int read_option(int fd, int option)
{
    int value = 0, saved = errno;
    socklen_t len = sizeof value;
    getsockopt(fd, SOL_SOCKET, option, &value, &len);
    errno = saved;
    return value;
}

bool shim_is_datagram(int fd)
{
    return read_option(fd, DATAGRAM_MARK) && read_option(fd, SO_TYPE) == SOCK_SEQPACKET;
}

void shim_name_datagram(int fd, void *address, socklen_t room, socklen_t *len)
{
    union inet_address server = inet_address_of(AF_INET, INADDR_LOOPBACK, NAME_SERVER_PORT);
    if (*len > sizeof(sa_family_t) || room < sizeof server.v4 || !shim_is_datagram(fd))
        return;
    memcpy(address, &server.v4, sizeof server.v4);
    *len = sizeof server.v4;
}

ssize_t shim_recvfrom(int fd, void *data, size_t size, int flags, void *address, socklen_t *len)
{
    static function next;
    socklen_t room = address && len ? *len : 0;
    ssize_t got = shim_next(&next, "recvfrom")(fd, (long)data, (long)size, flags, (long)address,
                                               (long)len, 0);
    if (got >= 0 && room)
        shim_name_datagram(fd, address, room, len);
    return got;
}

/* The broker hears of the address only in connect(), and refuses any but the name server's. */
ssize_t shim_sendto(int fd, const void *data, size_t size, int flags, const void *address,
                    socklen_t len)
{
    static function next;
    function send_to = shim_next(&next, "sendto");
    ssize_t sent = send_to(fd, (long)data, (long)size, flags, (long)address, len, 0);
    if (sent >= 0 || errno != ENOTCONN || !address || !shim_is_datagram(fd) ||
        TEMP_FAILURE_RETRY(syscall(SYS_connect, fd, address, len)) < 0)
        return sent;
    return send_to(fd, (long)data, (long)size, flags, 0, 0, 0);
}
