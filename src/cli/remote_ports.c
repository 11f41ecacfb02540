/* The client blocks, so one thread accepts, and each connection has one for each direction. */
#include "cli/remote_ports.h"

#include "base/clock.h"
#include "base/fd.h"
#include "cli/remote.h"
#include "io/tcp.h"
#include "run/publisher.h"

#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#define PIECE_SIZE (64 * KIB)
#define LOOK_AGAIN_MS 10

struct remote_ports {
    const char *address;
    char *run_id;
    const struct published *published;
    pthread_t acceptor;
    int stop_fd;
    atomic_uint holders; /* the caller, and each connection */
    _Atomic uint64_t moved_ms;
    atomic_bool has_complained;
};

struct carried {
    struct remote_ports *ports;
    uint16_t port;
    int fd;
    struct remote_link *link;
};

static void release(struct remote_ports *ports)
{
    if (--ports->holders > 0)
        return;
    fd_close(&ports->stop_fd);
    free(ports->run_id);
    free(ports);
}

static void *carry_in(void *context)
{
    const struct carried *carried = context;
    char piece[PIECE_SIZE];
    ssize_t len;
    do
        len = TEMP_FAILURE_RETRY(read(carried->fd, piece, sizeof piece));
    while (len >= 0 && remote_link_send(carried->link, (struct bytes){piece, (size_t)len}) == 0 &&
           len > 0);
    if (len < 0)
        remote_link_cut(carried->link);
    return NULL;
}

/* True if it all came, and was passed on. */
static bool carry_out(const struct carried *carried)
{
    struct bytes piece;
    do {
        if (remote_link_receive(carried->link, &piece) < 0 ||
            fd_write_all(carried->fd, piece.data, piece.len) < 0)
            return false;
        carried->ports->moved_ms = clock_ms();
    } while (piece.len);
    shutdown(carried->fd, SHUT_WR);
    remote_link_await_close(carried->link);
    return true;
}

static bool carry_both(struct carried *carried)
{
    pthread_t inward;
    if (pthread_create(&inward, NULL, carry_in, carried) != 0)
        return false;
    bool whole = carry_out(carried);
    remote_link_cut(carried->link);
    shutdown(carried->fd, SHUT_RD);
    pthread_join(inward, NULL);
    return whole;
}

static void *carry(void *context)
{
    AUTO_FREE struct carried *carried = context;
    struct remote_ports *ports = carried->ports;
    struct err err;
    AUTO_FREE char *path = mem_printf("/v1/runs/%s/ports/%u", ports->run_id, carried->port);
    int rc = remote_link_open(ports->address, "GET", path, NULL, &carried->link, &err);
    /* A server inside that is not up yet, or no longer, is no news. */
    if (rc < 0 && rc != -ECONNREFUSED && rc != -ENOENT &&
        !atomic_exchange(&ports->has_complained, true))
        err_log("cannot reach port %u: %s", carried->port, err.text);
    (rc == 0 && carry_both(carried) ? fd_close : tcp_reset)(&carried->fd);
    remote_link_free(carried->link);
    release(ports);
    return NULL;
}

static bool accept_one(struct remote_ports *ports, const struct published_port *published)
{
    int fd = ports->holders > PUBLISHER_OPEN_MAX
                 ? -1
                 : accept4(published->listener, NULL, NULL, SOCK_CLOEXEC);
    if (fd < 0)
        return false;
    tcp_send_at_once(fd);
    struct carried *carried = mem_alloc(sizeof *carried);
    *carried = (struct carried){ports, published->port, fd};
    ports->holders++;
    pthread_t thread;
    if (pthread_create(&thread, NULL, carry, carried) == 0)
        return pthread_detach(thread) == 0;
    ports->holders--;
    tcp_reset(&carried->fd);
    free(carried);
    return false;
}

static void *accept_all(void *context)
{
    struct remote_ports *ports = context;
    const struct published *published = ports->published;
    struct pollfd fds[1 + PUBLISHED_MAX] = {{ports->stop_fd, POLLIN}};
    for (size_t i = 0; i < published->count; i++)
        fds[1 + i] = (struct pollfd){published->ports[i].listener, POLLIN};
    while (TEMP_FAILURE_RETRY(poll(fds, 1 + published->count, -1)) > 0 && !fds[0].revents)
        for (size_t i = 0; i < published->count; i++)
            if (fds[1 + i].revents && !accept_one(ports, &published->ports[i]))
                poll(fds, 1, LOOK_AGAIN_MS);
    return NULL;
}

int remote_ports_start(const char *address, const char *run_id, const struct published *published,
                       struct remote_ports **out, struct err *err)
{
    struct remote_ports *ports = mem_alloc(sizeof *ports);
    *ports = (struct remote_ports){address, mem_strdup(run_id), published,
                                   .stop_fd = eventfd(0, EFD_CLOEXEC), .holders = 1};
    int cause =
        ports->stop_fd < 0 ? errno : pthread_create(&ports->acceptor, NULL, accept_all, ports);
    if (cause) {
        release(ports);
        return err_set(err, -cause, "cannot publish ports: %s", strerror(cause));
    }
    *out = ports;
    return 0;
}

void remote_ports_stop(struct remote_ports *ports)
{
    if (!ports)
        return;
    eventfd_write(ports->stop_fd, 1);
    pthread_join(ports->acceptor, NULL);
    ports->moved_ms = clock_ms();
    while (ports->holders > 1 && clock_ms() < ports->moved_ms + PUBLISHED_QUIET_MS)
        poll(NULL, 0, LOOK_AGAIN_MS);
    release(ports);
}
