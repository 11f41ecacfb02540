/* A run can read neither /etc/hosts nor the host's interfaces. It is told of loopback alone, which
 * goes by "localhost" and by the machine's own name. Other names are the broker's to resolve. */
#include "sandbox/broker/requests.h"
#include "shim.h"

#include <arpa/inet.h>
#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#define LOCALHOST "localhost"
#define INTERFACE "lo"
enum { INTERFACE_INDEX = 1 };

int shim_getaddrinfo(const char *name, const char *service, const struct addrinfo *hints,
                     struct addrinfo **found) REPLACES(getaddrinfo);
int shim_getnameinfo(const struct sockaddr *address, socklen_t len, char *host, socklen_t host_size,
                     char *service, socklen_t service_size, int flags) REPLACES(getnameinfo);
int shim_gethostbyname2_r(const char *name, int family, struct hostent *entry, char *buffer,
                          size_t size, struct hostent **found, int *error)
    REPLACES(gethostbyname2_r);
int shim_gethostbyname_r(const char *name, struct hostent *entry, char *buffer, size_t size,
                         struct hostent **found, int *error) REPLACES(gethostbyname_r);
int shim_gethostbyaddr_r(const void *address, socklen_t len, int family, struct hostent *entry,
                         char *buffer, size_t size, struct hostent **found, int *error)
    REPLACES(gethostbyaddr_r);
struct hostent *shim_gethostbyname(const char *name) REPLACES(gethostbyname);
int shim_getifaddrs(struct ifaddrs **list) REPLACES(getifaddrs);
struct if_nameindex *shim_if_nameindex(void) REPLACES(if_nameindex);
unsigned shim_if_nametoindex(const char *name) REPLACES(if_nametoindex);
char *shim_if_indextoname(unsigned index, char *name) REPLACES(if_indextoname);

static bool is_local_name(const char *name)
{
    struct utsname machine;
    return name && (strcasecmp(name, LOCALHOST) == 0 ||
                    (uname(&machine) == 0 && strcasecmp(name, machine.nodename) == 0));
}

static bool is_local_address(int family, const void *address, size_t len)
{
    in_addr_t v4 = htonl(INADDR_LOOPBACK);
    if (family == AF_INET6)
        return len >= sizeof in6addr_loopback &&
               memcmp(address, &in6addr_loopback, sizeof in6addr_loopback) == 0;
    return family == AF_INET && len >= sizeof v4 && memcmp(address, &v4, sizeof v4) == 0;
}

/* The C library answers for this without reading a file. */
static const char *in_digits(int family)
{
    return family == AF_INET6 ? "::1" : "127.0.0.1";
}

/* The name's stand-in address, written to `digits`; NULL if it has none. With the network off, or
 * for an address, it is `name` itself. */
static const char *stand_in(const char *name, char digits[INET_ADDRSTRLEN])
{
    struct resolve_request request = {0};
    struct in_addr number;
    if (!name || !name[0] || strchr(name, ':') || inet_aton(name, &number) ||
        strlen(name) >= sizeof request.name)
        return name;
    memcpy(request.name, name, strlen(name));
    if (TEMP_FAILURE_RETRY(ioctl(-1, BROKER_RESOLVE, &request)) < 0)
        return name;
    return request.address ? inet_ntop(AF_INET, &request.address, digits, INET_ADDRSTRLEN) : NULL;
}

static int next_getaddrinfo(const char *name, const char *service, const struct addrinfo *hints,
                            struct addrinfo **found)
{
    static function next;
    return (int)shim_next(&next, "getaddrinfo")((long)name, (long)service, (long)hints, (long)found,
                                                0, 0, 0);
}

static int get_outside(const char *name, const char *service, const struct addrinfo *hints,
                       struct addrinfo **found)
{
    char digits[INET_ADDRSTRLEN];
    const char *address = stand_in(name, digits);
    if (address == name)
        return next_getaddrinfo(name, service, hints, found);
    struct addrinfo wanted = hints ? *hints : (struct addrinfo){0};
    bool named = wanted.ai_flags & AI_CANONNAME;
    wanted.ai_flags &= ~(AI_CANONNAME | AI_ADDRCONFIG);
    int rc = address ? next_getaddrinfo(address, service, &wanted, found) : EAI_NONAME;
    if (rc == 0 && named)
        (*found)->ai_canonname = strdup(name);
    return rc;
}

int shim_getaddrinfo(const char *name, const char *service, const struct addrinfo *hints,
                     struct addrinfo **found)
{
    struct addrinfo wanted = hints ? *hints : (struct addrinfo){0};
    if (wanted.ai_flags & AI_NUMERICHOST)
        return next_getaddrinfo(name, service, hints, found);
    if (!is_local_name(name))
        return get_outside(name, service, hints, found);
    bool named = wanted.ai_flags & AI_CANONNAME;
    wanted.ai_flags &= ~(AI_CANONNAME | AI_ADDRCONFIG);
    int rc = next_getaddrinfo(in_digits(wanted.ai_family), service, &wanted, found);
    if (rc != 0)
        return rc;
    if (named)
        (*found)->ai_canonname = strdup(LOCALHOST);
    struct addrinfo *last = *found, *more;
    while (last->ai_next)
        last = last->ai_next;
    if (wanted.ai_family == AF_UNSPEC &&
        next_getaddrinfo(in_digits(AF_INET6), service, &wanted, &more) == 0)
        last->ai_next = more;
    return 0;
}

static bool is_local_socket(const struct sockaddr *address, socklen_t len)
{
    const struct sockaddr_in *v4 = (const void *)address;
    const struct sockaddr_in6 *v6 = (const void *)address;
    if (!address || len < sizeof *v4)
        return false;
    if (address->sa_family == AF_INET6)
        return len >= sizeof *v6 && IN6_IS_ADDR_LOOPBACK(&v6->sin6_addr);
    return is_local_address(address->sa_family, &v4->sin_addr, sizeof v4->sin_addr);
}

int shim_getnameinfo(const struct sockaddr *address, socklen_t len, char *host, socklen_t host_size,
                     char *service, socklen_t service_size, int flags)
{
    static function next;
    bool ours = host && !(flags & NI_NUMERICHOST) && is_local_socket(address, len);
    int rc = (int)shim_next(&next, "getnameinfo")(
        (long)address, len, (long)host, host_size, (long)service, service_size,
        ours ? (flags & ~NI_NAMEREQD) | NI_NUMERICHOST : flags);
    if (rc == 0 && ours && snprintf(host, host_size, LOCALHOST) >= (int)host_size)
        return EAI_OVERFLOW;
    return rc;
}

int shim_gethostbyname2_r(const char *name, int family, struct hostent *entry, char *buffer,
                          size_t size, struct hostent **found, int *error)
{
    static function next;
    char digits[INET_ADDRSTRLEN];
    bool ours = is_local_name(name);
    const char *asked = ours ? in_digits(family) : stand_in(name, digits);
    if (!asked) {
        *found = NULL;
        *error = h_errno = HOST_NOT_FOUND;
        return 0;
    }
    int rc = (int)shim_next(&next, "gethostbyname2_r")(
        (long)asked, family, (long)entry, (long)buffer, (long)size, (long)found, (long)error);
    if (ours && rc == 0 && *found)
        (*found)->h_name = LOCALHOST;
    return rc;
}

int shim_gethostbyname_r(const char *name, struct hostent *entry, char *buffer, size_t size,
                         struct hostent **found, int *error)
{
    return shim_gethostbyname2_r(name, AF_INET, entry, buffer, size, found, error);
}

int shim_gethostbyaddr_r(const void *address, socklen_t len, int family, struct hostent *entry,
                         char *buffer, size_t size, struct hostent **found, int *error)
{
    static function next;
    if (is_local_address(family, address, len))
        return shim_gethostbyname2_r(LOCALHOST, family, entry, buffer, size, found, error);
    /* It has more arguments than `function` passes on. */
    __typeof__(&gethostbyaddr_r) real =
        (__typeof__(real))(void (*)(void))shim_next(&next, "gethostbyaddr_r");
    return real(address, len, family, entry, buffer, size, found, error);
}

struct hostent *shim_gethostbyname(const char *name)
{
    static function next;
    char digits[INET_ADDRSTRLEN];
    bool ours = is_local_name(name);
    const char *asked = ours ? in_digits(AF_INET) : stand_in(name, digits);
    if (!asked) {
        h_errno = HOST_NOT_FOUND;
        return NULL;
    }
    struct hostent *found =
        (struct hostent *)shim_next(&next, "gethostbyname")((long)asked, 0, 0, 0, 0, 0, 0);
    if (ours && found)
        found->h_name = LOCALHOST;
    return found;
}

/* In one block, which is how freeifaddrs() frees it. */
int shim_getifaddrs(struct ifaddrs **list)
{
    struct {
        struct ifaddrs entries[2];
        struct sockaddr_in v4[2];
        struct sockaddr_in6 v6[2];
    } *block = calloc(1, sizeof *block);
    if (!block)
        return -1;
    block->v4[0] = (struct sockaddr_in){AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    block->v4[1] = (struct sockaddr_in){AF_INET, 0, {htonl(IN_CLASSA_NET)}};
    block->v6[0] = block->v6[1] = (struct sockaddr_in6){AF_INET6, .sin6_addr = in6addr_loopback};
    memset(&block->v6[1].sin6_addr, 0xff, sizeof block->v6[1].sin6_addr);
    unsigned flags = IFF_UP | IFF_RUNNING | IFF_LOOPBACK;
    block->entries[0] = (struct ifaddrs){&block->entries[1], INTERFACE, flags,
                                         (void *)&block->v4[0], (void *)&block->v4[1]};
    block->entries[1] =
        (struct ifaddrs){NULL, INTERFACE, flags, (void *)&block->v6[0], (void *)&block->v6[1]};
    *list = block->entries;
    return 0;
}

struct if_nameindex *shim_if_nameindex(void)
{
    struct if_nameindex *list = calloc(2, sizeof *list);
    if (!list || !(list->if_name = strdup(INTERFACE))) {
        free(list);
        return NULL;
    }
    list->if_index = INTERFACE_INDEX;
    return list;
}

unsigned shim_if_nametoindex(const char *name)
{
    if (strcmp(name, INTERFACE) == 0)
        return INTERFACE_INDEX;
    errno = ENODEV;
    return 0;
}

char *shim_if_indextoname(unsigned index, char *name)
{
    if (index == INTERFACE_INDEX)
        return memcpy(name, INTERFACE, sizeof INTERFACE);
    errno = ENXIO;
    return NULL;
}
