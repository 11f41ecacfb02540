/* How an address on a run's loopback is spelled on the host's. The broker and the preloaded library
 * share this.
 *
 * A socket that the run binds to port HI.LO is really at 127.KIND.HI.LO, on a port that the kernel
 * chose, so a run never takes a port that the host wants. With 0.0 there, that port is the run's
 * too. An IPv6 socket has the same address, mapped. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

enum { LOOPBACK_FIRST_KIND = 240, LOOPBACK_WILDCARD = 1, LOOPBACK_IPV6 = 2, LOOPBACK_KINDS = 4 };
#define LOOPBACK_RANGE "127.240.0.0/14"

/* What the run sees: 127.0.0.1, 0.0.0.0, ::1 or ::, and a port. */
struct loopback_name {
    unsigned kind;
    uint16_t port;
};

union inet_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

static inline socklen_t inet_address_size(int family)
{
    return family == AF_INET6 ? sizeof(struct sockaddr_in6) : sizeof(struct sockaddr_in);
}

/* `host` and `port` are in the host's byte order. */
static inline union inet_address inet_address_of(int family, uint32_t host, uint16_t port)
{
    union inet_address address;
    memset(&address, 0, sizeof address);
    address.v4.sin_family = (sa_family_t)family;
    address.v4.sin_port = htons(port);
    if (family == AF_INET6) {
        address.v6.sin6_addr.s6_addr32[2] = htonl(0xffff);
        address.v6.sin6_addr.s6_addr32[3] = htonl(host);
    } else {
        address.v4.sin_addr.s_addr = htonl(host);
    }
    return address;
}

/* False unless it is an IPv4 address, plain or mapped. */
static inline bool inet_address_v4(const union inet_address *address, uint32_t *host)
{
    bool mapped =
        address->any.sa_family == AF_INET6 && IN6_IS_ADDR_V4MAPPED(&address->v6.sin6_addr);
    *host = ntohl(mapped ? address->v6.sin6_addr.s6_addr32[3] : address->v4.sin_addr.s_addr);
    return mapped || address->any.sa_family == AF_INET;
}

static inline uint32_t loopback_real_host(struct loopback_name name)
{
    return (uint32_t)IN_LOOPBACKNET << 24 | (LOOPBACK_FIRST_KIND + name.kind) << 16 | name.port;
}

/* False unless it is spelled as above. */
static inline bool loopback_decode(const union inet_address *real, struct loopback_name *name)
{
    uint32_t host;
    if (!inet_address_v4(real, &host))
        return false;
    name->kind = (host >> 16) - (IN_LOOPBACKNET << 8 | LOOPBACK_FIRST_KIND);
    name->port = (uint16_t)host ? (uint16_t)host : ntohs(real->v4.sin_port);
    return name->kind < LOOPBACK_KINDS;
}
