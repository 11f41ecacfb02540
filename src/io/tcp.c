#include "io/tcp.h"

#include "base/fd.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <string.h>

int tcp_listen_on_loopback(uint16_t *port, struct err *err)
{
    const int on = 1;
    struct sockaddr_in address = {AF_INET, htons(*port), {htonl(INADDR_LOOPBACK)}};
    socklen_t len = sizeof address;
    AUTO_FD fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
        bind(fd, &address, len) == 0 && listen(fd, SOMAXCONN) == 0 &&
        getsockname(fd, &address, &len) == 0) {
        *port = ntohs(address.sin_port);
        return fd_take(&fd);
    }
    if (errno == EADDRINUSE || errno == EACCES)
        return err_refuse(err, ERR_INVALID, "can't listen on 127.0.0.1:%u: %s", *port,
                          strerror(errno));
    return err_sys(err, "can't listen on 127.0.0.1:%u", *port);
}

void tcp_send_at_once(int fd)
{
    const int on = 1;
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
}

void tcp_reset(int *fd)
{
    const struct linger reset = {.l_onoff = 1};
    setsockopt(*fd, SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
    fd_close(fd);
}
