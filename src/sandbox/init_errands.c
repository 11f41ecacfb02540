#include "sandbox/init_errands.h"

#include "base/fd.h"
#include "sandbox/broker/loopback_names.h"
#include "sandbox/pty.h"

#include <poll.h>
#include <sys/socket.h>

/* On loopback a handshake takes longer only while the listener's queue is full. */
#define HANDSHAKE_MS 20

static int connect_here(int family, uint16_t port)
{
    union inet_address address = inet_address_of(family, INADDR_LOOPBACK, port);
    if (family == AF_INET6)
        address.v6.sin6_addr = in6addr_loopback;
    AUTO_FD fd = socket(family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 ||
        (connect(fd, &address.any, inet_address_size(family)) < 0 && errno != EINPROGRESS))
        return errno == EAFNOSUPPORT || errno == EADDRNOTAVAIL ? -ECONNREFUSED : -errno;
    int error = 0;
    socklen_t len = sizeof error;
    poll(&(struct pollfd){fd, POLLOUT}, 1, HANDSHAKE_MS);
    if (getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &len) < 0)
        return -errno;
    return error ? -error : fd_take(&fd);
}

/* With no network of its own, the init's loopback is the host's, and only the broker knows what is
 * the run's there. */
static int connect_inside(const struct plan *plan, struct broker *broker, uint16_t port)
{
    static const int families[] = {AF_INET, AF_INET6};
    bool own_network = plan_traits(plan)->own_network;
    int fd = -ECONNREFUSED;
    if (port == plan->settings.proxy_port || !(own_network || broker))
        return fd;
    for (size_t i = 0; i < COUNT_OF(families) && fd == -ECONNREFUSED; i++)
        fd = own_network ? connect_here(families[i], port) : broker_dial(broker, families[i], port);
    return fd;
}

void init_errands_answer(const struct plan *plan, struct broker *broker,
                         const struct report *errand, int socket)
{
    int fds[PTY_ENDS] = {-1, -1};
    int rc = errand->kind == REPORT_OPEN_PTY
                 ? pty_open(fds)
                 : (fds[0] = connect_inside(plan, broker, (uint16_t)errand->value));
    struct report answer = {.kind = errand->kind, .value = rc < 0 ? rc : 0};
    report_send(socket, &answer, fds, COUNT_OF(fds));
    fd_close_each(fds, COUNT_OF(fds));
}
