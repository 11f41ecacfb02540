#include "sandbox/broker/outward.h"

#include "base/clock.h"
#include "policy/hosts.h"
#include "sandbox/broker/loopback.h"
#include "sandbox/broker/names.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

enum {
    HANDSHAKE_MS = 20,
    STRANGERS_MAX = 8,
    HELD_MAX = 32,
    /* No signal but a fatal one reaches a thread that is held. */
    HOLD_MS = 2000,
    /* A socket that does not block may belong to an event loop with much else to do. Such calls are
     * held for this long at a stretch, and for one part in SHARE of the time. */
    PATIENCE_MS = 1000,
    PATIENCE_SHARE = 10,
};

struct hold {
    struct call call; /* with nothing of the caller's open, and no arguments */
    int their_fd;
    long flags; /* of their descriptor */
    int near;
    int verdict; /* a pipe: the proxy writes one byte, which is an errno or 0 */
    bool listed;
    uint64_t since_ms, until_ms;
};

struct outward {
    int epoll;
    struct hold held[HELD_MAX];
    size_t count;
    uint64_t rested_ms; /* when all of the patience will be back */
};

struct outward *outward_new(void)
{
    AUTO_FREE struct outward *outward = mem_alloc(sizeof *outward);
    outward->epoll = epoll_create1(EPOLL_CLOEXEC);
    return outward->epoll < 0 ? NULL : mem_take(&outward);
}

/* Any process on the host may connect while we listen, so we look at who did. */
static int accept_from(int listener, int near)
{
    struct sockaddr_in expected = {0}, peer = {0};
    socklen_t len = sizeof expected;
    if (getsockname(near, &expected, &len) < 0)
        return -errno;
    struct pollfd waiting = {listener, POLLIN, 0};
    for (int tries = 0; tries < STRANGERS_MAX && poll(&waiting, 1, HANDSHAKE_MS) == 1; tries++) {
        AUTO_FD far = accept4(listener, &peer, &len, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (far >= 0 && peer.sin_port == expected.sin_port &&
            peer.sin_addr.s_addr == expected.sin_addr.s_addr)
            return fd_take(&far);
    }
    return -ECONNREFUSED;
}

/* Makes `*near`, and returns the other end. Real TCP sockets, because clients set TCP options on
 * theirs, and ask for its address. */
static int make_tcp_pair(int *near)
{
    if ((*near = loopback_socket(AF_INET)) < 0)
        return *near;
    struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    socklen_t len = sizeof address;
    AUTO_FD listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (listener < 0 || bind(listener, &address, len) < 0 || listen(listener, STRANGERS_MAX) < 0 ||
        getsockname(listener, &address, &len) < 0)
        return -errno;
    if (connect(*near, &address, len) < 0 && errno != EINPROGRESS)
        return -errno;
    /* What a static program set on its own socket is lost, and this is the option that matters. */
    int on = 1;
    setsockopt(*near, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    return accept_from(listener, *near);
}

long outward_to_proxy(struct call *call)
{
    AUTO_FD near = -1;
    AUTO_FD far = make_tcp_pair(&near);
    long rc = far < 0 ? far : call_replace_socket(call, near);
    if (rc == 0)
        call->config->connected(call->config->context, far, NULL, -1);
    return rc;
}

static char *spell(const union inet_address *address)
{
    char text[INET6_ADDRSTRLEN];
    uint32_t host;
    unsigned port = ntohs(address->v4.sin_port);
    if (!inet_address_v4(address, &host))
        return mem_printf("[%s]:%u", inet_ntop(AF_INET6, &address->v6.sin6_addr, text, sizeof text),
                          port);
    host = htonl(host);
    return mem_printf("%s:%u", inet_ntop(AF_INET, &host, text, sizeof text), port);
}

static bool is_listed(const struct call *call, const char *destination, bool by_any)
{
    const struct strlist *allowed = call->config->destinations;
    for (size_t i = 0; i < allowed->count; i++)
        if (strcmp(allowed->items[i], "any") == 0 ? by_any
                                                  : host_covers(allowed->items[i], destination))
            return true;
    return false;
}

/* "localhost:PORT", if that is how the policy names it. */
static char *as_localhost(const struct call *call, const union inet_address *address)
{
    uint32_t host;
    bool usual = inet_address_v4(address, &host) ? host == INADDR_LOOPBACK
                                                 : IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
    AUTO_FREE char *named = mem_printf("localhost:%u", ntohs(address->v4.sin_port));
    return usual && is_listed(call, named, false) ? mem_take(&named) : NULL;
}

bool outward_covers_loopback(const struct call *call, const union inet_address *address)
{
    struct loopback_name own;
    if (!call->outward || loopback_decode(address, &own))
        return false;
    AUTO_FREE char *named = as_localhost(call, address), *number = spell(address);
    return named || is_listed(call, number, call->config->any_covers_loopback);
}

/* NULL for a stand-in that is no name's. */
static char *destination_of(struct call *call, const union inet_address *address)
{
    uint32_t host;
    AUTO_FREE char *number = spell(address);
    if (is_listed(call, number, false))
        return mem_take(&number);
    if (inet_address_v4(address, &host) && (host & STAND_IN_MASK) == STAND_IN_FIRST) {
        const char *name = names_find(call->names, host);
        if (!name)
            call_report(call, "network", number);
        return name ? mem_printf("%s:%u", name, ntohs(address->v4.sin_port)) : NULL;
    }
    char *named = as_localhost(call, address);
    return named ? named : mem_take(&number);
}

/* Only a destination that the policy lists gets the benefit of the doubt. */
static long conclude(struct hold *hold)
{
    unsigned char error = 0;
    ssize_t len = read(hold->verdict, &error, 1);
    long rc = len == 0 ? -ECONNABORTED : len < 0 && !hold->listed ? -EACCES : -(long)error;
    if (rc == 0)
        rc = call_put_socket(&hold->call, hold->near, hold->their_fd, hold->flags);
    fd_close(&hold->near);
    fd_close(&hold->verdict);
    return rc;
}

static bool needs_patience(const struct hold *hold)
{
    return hold->listed && (hold->flags & O_NONBLOCK);
}

static uint64_t patience_left_ms(const struct outward *outward, uint64_t now)
{
    uint64_t spent = outward->rested_ms > now ? (outward->rested_ms - now) / PATIENCE_SHARE : 0;
    return spent < PATIENCE_MS ? PATIENCE_MS - spent : 0;
}

static long begin_hold(struct outward *outward, struct hold *hold)
{
    uint64_t now = hold->since_ms = clock_ms();
    hold->until_ms = now + (needs_patience(hold) ? patience_left_ms(outward, now) : HOLD_MS);
    struct epoll_event event = {EPOLLIN};
    if (hold->until_ms == now || outward->count == HELD_MAX ||
        epoll_ctl(outward->epoll, EPOLL_CTL_ADD, hold->verdict, &event) < 0)
        return conclude(hold);
    outward->held[outward->count++] = *hold;
    return CALL_HELD;
}

long outward_connect(struct call *call, const union inet_address *address)
{
    if (!address->v4.sin_port)
        return -ECONNREFUSED;
    AUTO_FREE char *destination = destination_of(call, address);
    if (!destination)
        return -EHOSTUNREACH;
    struct hold hold = {*call, (int)call->args[0], .listed = is_listed(call, destination, true)};
    hold.call.proc = -1;
    hold.call.args = hold.call.rest = NULL;
    hold.flags = call_fd_info(call, hold.their_fd, "flags", 8);
    AUTO_FD near = -1;
    AUTO_FD far = hold.flags < 0 ? (int)hold.flags : make_tcp_pair(&near);
    int ends[2];
    if (far < 0 || pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return far < 0 ? far : -errno;
    call->config->connected(call->config->context, far, destination, ends[1]);
    close(ends[1]);
    hold.near = fd_take(&near);
    hold.verdict = ends[0];
    return begin_hold(call->outward, &hold);
}

int outward_wait(const struct outward *outward, int *timeout_ms)
{
    uint64_t now = outward->count ? clock_ms() : 0;
    for (size_t i = 0; i < outward->count; i++) {
        int left = outward->held[i].until_ms > now ? (int)(outward->held[i].until_ms - now) : 0;
        if (*timeout_ms < 0 || left < *timeout_ms)
            *timeout_ms = left;
    }
    return outward->epoll;
}

static void end_hold(struct outward *outward, struct hold *hold, uint64_t now)
{
    if (needs_patience(hold)) {
        uint64_t rested = (outward->rested_ms > now ? outward->rested_ms : now) +
                          (now - hold->since_ms) * PATIENCE_SHARE;
        uint64_t latest = now + (uint64_t)PATIENCE_MS * PATIENCE_SHARE;
        outward->rested_ms = rested < latest ? rested : latest;
    }
    epoll_ctl(outward->epoll, EPOLL_CTL_DEL, hold->verdict, NULL);
    call_answer(&hold->call, conclude(hold));
    *hold = outward->held[--outward->count];
}

void outward_serve(struct outward *outward)
{
    uint64_t now = outward->count ? clock_ms() : 0;
    for (size_t i = outward->count; i > 0; i--) {
        struct hold *hold = &outward->held[i - 1];
        if (now >= hold->until_ms || poll(&(struct pollfd){hold->verdict, POLLIN}, 1, 0) == 1)
            end_hold(outward, hold, now);
    }
}
