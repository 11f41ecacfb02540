#include "sandbox/broker/name_server.h"

#include "sandbox/broker/dns.h"
#include "sandbox/broker/names.h"
#include "sandbox/broker/requests.h"

#include <netinet/in.h>
#include <sys/epoll.h>
#include <sys/socket.h>

enum { PAIRS_MAX = 128, UDP_SLOT = PAIRS_MAX, SERVED_AT_ONCE = 16 };

struct name_server {
    struct names *names;
    int epoll;
    int sockets[PAIRS_MAX + 1]; /* -1 where empty */
    size_t next;                /* the slot to try first, which is the oldest if all are taken */
};

/* Takes `fd`. */
static int watch(struct name_server *server, size_t slot, int fd)
{
    server->sockets[slot] = fd;
    struct epoll_event event = {EPOLLIN, {.u64 = slot}};
    return (int)call_result(epoll_ctl(server->epoll, EPOLL_CTL_ADD, fd, &event));
}

static void drop(struct name_server *server, size_t slot)
{
    if (server->sockets[slot] >= 0)
        epoll_ctl(server->epoll, EPOLL_CTL_DEL, server->sockets[slot], NULL);
    fd_close(&server->sockets[slot]);
}

struct name_server *name_server_new(struct names *names, int udp_fd)
{
    AUTO_FREE struct name_server *server = mem_alloc(sizeof *server);
    server->names = names;
    for (size_t i = 0; i < COUNT_OF(server->sockets); i++)
        server->sockets[i] = -1;
    server->epoll = epoll_create1(EPOLL_CLOEXEC);
    if (server->epoll < 0 || (udp_fd >= 0 && watch(server, UDP_SLOT, udp_fd) < 0))
        return NULL;
    return mem_take(&server);
}

int name_server_fd(const struct name_server *server)
{
    return server->epoll;
}

/* Returns the answer's length, or 0 if there is none. */
static size_t answer(struct names *names, uint8_t message[DNS_MESSAGE_MAX], size_t len)
{
    struct dns_question question;
    if (!dns_read_question((struct bytes){(const char *)message, len}, &question))
        return 0;
    /* Other types are asked on the off chance, or beside this one. */
    bool wanted = question.type == DNS_TYPE_A;
    uint32_t address = htonl(names_resolve(names, question.name, wanted));
    struct bytes record = {(const char *)&address, wanted && address ? sizeof address : 0};
    return dns_write_answer(message, &question, address != 0, record);
}

static void serve_one(struct name_server *server, size_t slot)
{
    uint8_t message[DNS_MESSAGE_MAX];
    struct sockaddr_storage peer;
    socklen_t peer_len = sizeof peer;
    int fd = server->sockets[slot];
    ssize_t len =
        recvfrom(fd, message, sizeof message, MSG_DONTWAIT, (struct sockaddr *)&peer, &peer_len);
    size_t answer_len = len > 0 ? answer(server->names, message, (size_t)len) : 0;
    if (answer_len)
        sendto(fd, message, answer_len, MSG_DONTWAIT | MSG_NOSIGNAL, (struct sockaddr *)&peer,
               peer_len);
    else if (slot != UDP_SLOT && (len == 0 || (len < 0 && errno != EAGAIN)))
        drop(server, slot);
}

void name_server_serve(struct name_server *server)
{
    struct epoll_event ready[SERVED_AT_ONCE];
    int count = epoll_wait(server->epoll, ready, SERVED_AT_ONCE, 0);
    for (int i = 0; i < count; i++)
        serve_one(server, ready[i].data.u64);
}

static int mark(int fd)
{
    int on = 1;
    return (int)call_result(setsockopt(fd, SOL_SOCKET, DATAGRAM_MARK, &on, sizeof on));
}

static size_t free_slot(struct name_server *server)
{
    size_t slot = server->next;
    for (size_t tried = 0; tried < PAIRS_MAX && server->sockets[slot] >= 0; tried++)
        slot = (slot + 1) % PAIRS_MAX;
    server->next = (slot + 1) % PAIRS_MAX;
    drop(server, slot);
    return slot;
}

int name_server_connect(struct name_server *server)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    AUTO_FD theirs = ends[1];
    fd_refuse_rights(ends[0]);
    int rc = watch(server, free_slot(server), ends[0]);
    if (rc == 0)
        rc = mark(theirs);
    return rc < 0 ? rc : fd_take(&theirs);
}

/* Unlike a datagram socket, this kind ignores the address that a message names. */
long broker_datagram_socket(struct call *call)
{
    int flags = (int)call->args[1];
    AUTO_FD fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | (flags & SOCK_NONBLOCK), 0);
    int rc = fd < 0 ? -errno : mark(fd);
    return rc < 0 ? rc : call_give_fd(call, fd, flags & SOCK_CLOEXEC);
}
