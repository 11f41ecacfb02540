#include "egress/own_ports.h"

#include "base/fd.h"
#include "io/loop.h"
#include "sandbox/errand.h"

#include <sys/queue.h>
#include <sys/socket.h>
#include <unistd.h>

/* It takes one question at a time, whatever the proxy sends. */
struct own_ports_desk {
    struct init_link *init;
    struct event *asked;
    struct errand *errand;
};

static void on_connected(void *context, int code, int *fds)
{
    (void)code;
    struct own_ports_desk *desk = context;
    int fd = event_get_fd(desk->asked);
    desk->errand = NULL;
    if (fd_send(fd, "a", 1, fds, 1) < 0 || event_add(desk->asked, NULL) < 0)
        shutdown(fd, SHUT_RDWR);
}

static void on_asked(int fd, short what, void *context)
{
    (void)what;
    struct own_ports_desk *desk = context;
    uint16_t port;
    if (read(fd, &port, sizeof port) == sizeof port)
        desk->errand = errand_connect(desk->init, port, on_connected, desk);
}

struct own_ports_desk *own_ports_desk_new(struct init_link *init, int *peer)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return NULL;
    struct own_ports_desk *desk = mem_alloc(sizeof *desk);
    desk->init = init;
    desk->asked = loop_event(init_link_events(init), ends[0], EV_READ, on_asked, desk);
    event_add(desk->asked, NULL);
    *peer = ends[1];
    return desk;
}

void own_ports_desk_free(struct own_ports_desk *desk)
{
    if (!desk)
        return;
    errand_cancel(desk->errand);
    loop_close(&desk->asked);
    free(desk);
}

struct question {
    STAILQ_ENTRY(question) link;
    uint16_t port;
    void (*done)(void *context, int fd);
    void *context;
};

struct own_ports {
    int fd;
    STAILQ_HEAD(, question) open; /* only the first has been sent */
};

/* A proxy that can't go on leaves, and the engine tells. */
static void send_first(const struct own_ports *ports)
{
    const struct question *first = STAILQ_FIRST(&ports->open);
    if (first && write(ports->fd, &first->port, sizeof first->port) < 0)
        _exit(1);
}

static void on_answered(int socket, short what, void *context)
{
    (void)what;
    struct own_ports *ports = context;
    AUTO_FREE struct question *question = STAILQ_FIRST(&ports->open);
    char answer;
    int fd;
    if (fd_receive(socket, &answer, sizeof answer, &fd, 1) <= 0 || !question)
        _exit(1);
    STAILQ_REMOVE_HEAD(&ports->open, link);
    send_first(ports);
    question->done(question->context, fd);
}

struct own_ports *own_ports_new(struct event_base *events, int fd)
{
    struct own_ports *ports = mem_alloc(sizeof *ports);
    ports->fd = fd;
    STAILQ_INIT(&ports->open);
    if (event_add(loop_event(events, fd, EV_READ | EV_PERSIST, on_answered, ports), NULL) < 0)
        _exit(1);
    return ports;
}

void own_ports_ask(struct own_ports *ports, uint16_t port, void (*done)(void *context, int fd),
                   void *context)
{
    struct question *question = mem_alloc(sizeof *question);
    *question = (struct question){.port = port, .done = done, .context = context};
    STAILQ_INSERT_TAIL(&ports->open, question, link);
    if (STAILQ_FIRST(&ports->open) == question)
        send_first(ports);
}
