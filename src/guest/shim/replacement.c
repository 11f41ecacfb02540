/* The broker answers bind() and connect() with a new socket. This carries the program's options
 * over. */
#include "sandbox/broker/loopback_names.h"
#include "shim.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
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

bool shim_is_connected(int fd)
{
    union inet_address peer;
    socklen_t len = sizeof peer;
    return syscall(SYS_getpeername, fd, &peer, &len) == 0;
}

long shim_place_inet(long number, int fd, const struct sockaddr *address, socklen_t len)
{
    if (shim_is_connected(fd)) {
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
