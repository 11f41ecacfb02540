#include "sandbox/unused_namespaces.h"

#include "base/fd.h"

#include <fcntl.h>
#include <net/if.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PAIRS_MAX 64
#define VACANT_MAX 8

enum { NETWORK, IPC, USE, PAIR_FDS };

struct pair {
    int fds[PAIR_FDS];
    pid_t init; /* 0 while it is vacant */
};

struct unused_namespaces {
    struct pair pairs[PAIRS_MAX];
    size_t count;
};

/* A session nearly always makes a socket, and a box with a proxy starts with one. */
bool unused_namespaces_suit(const struct plan_settings *settings)
{
    return level_traits(settings->level)->own_network && settings->can_broker &&
           !settings->persistent && !settings->proxy_port;
}

struct unused_namespaces *unused_namespaces_new(void)
{
    return mem_alloc(sizeof(struct unused_namespaces));
}

int namespace_start_loopback(struct err *err)
{
    struct ifreq loopback = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING};
    AUTO_FD fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    return fd < 0 || ioctl(fd, SIOCSIFFLAGS, &loopback) < 0
               ? err_sys(err, "bring up the loopback interface")
               : 0;
}

static int make_pair(struct pair *pair, int proc_fd, struct err *err)
{
    *pair = (struct pair){{-1, -1, -1}};
    if (unshare(UNUSED_NAMESPACES) < 0 ||
        (pair->fds[NETWORK] = openat(proc_fd, "self/ns/net", O_RDONLY | O_CLOEXEC)) < 0 ||
        (pair->fds[IPC] = openat(proc_fd, "self/ns/ipc", O_RDONLY | O_CLOEXEC)) < 0 ||
        (pair->fds[USE] = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0)
        return err_sys(err, "make a sandbox's namespaces");
    return namespace_start_loopback(err);
}

static struct pair *find(struct unused_namespaces *stock, pid_t init)
{
    for (size_t i = 0; i < stock->count; i++)
        if (stock->pairs[i].init == init)
            return &stock->pairs[i];
    return NULL;
}

static void drop(struct unused_namespaces *stock, struct pair *pair)
{
    fd_close_each(pair->fds, PAIR_FDS);
    *pair = stock->pairs[--stock->count];
}

int unused_namespaces_enter(struct unused_namespaces *stock, int proc_fd, int *use_fd,
                            struct err *err)
{
    *use_fd = -1;
    int rc = 0;
    struct pair *pair = find(stock, 0);
    if (!pair && stock->count == PAIRS_MAX)
        return 0;
    if (!pair)
        rc = make_pair(pair = &stock->pairs[stock->count++], proc_fd, err);
    else if (setns(pair->fds[NETWORK], CLONE_NEWNET) < 0 || setns(pair->fds[IPC], CLONE_NEWIPC) < 0)
        rc = err_sys(err, "enter a sandbox's namespaces");
    if (rc < 0)
        drop(stock, pair);
    else
        *use_fd = pair->fds[USE];
    return rc;
}

void unused_namespaces_lend(struct unused_namespaces *stock, int use_fd, pid_t init)
{
    for (size_t i = 0; i < stock->count; i++)
        if (stock->pairs[i].fds[USE] == use_fd)
            stock->pairs[i].init = init;
}

/* The kernel lets pid 1 be reaped only when every process of its namespace has gone. */
void unused_namespaces_take_back(struct unused_namespaces *stock, pid_t init)
{
    struct pair *pair = find(stock, init);
    if (!pair)
        return;
    size_t vacant = 0;
    for (size_t i = 0; i < stock->count; i++)
        vacant += !stock->pairs[i].init;
    eventfd_t uses;
    if (vacant < VACANT_MAX && eventfd_read(pair->fds[USE], &uses) < 0 && errno == EAGAIN)
        pair->init = 0;
    else
        drop(stock, pair);
}

/* The same calls as use_rules, in filters/run.c. */
bool unused_namespaces_used_by(int call)
{
    return call == SYS_socket || call == SYS_socketpair || call == SYS_shmget ||
           call == SYS_semget || call == SYS_msgget || call == SYS_mq_open;
}

int unused_namespaces_note_use(int use_fd)
{
    return use_fd >= 0 && eventfd_write(use_fd, 1) < 0 ? -errno : 0;
}
