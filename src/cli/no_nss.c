/* libevent's archive refers to these functions of the C library, on paths that we never take. In a
 * static binary they would load the host's NSS modules, so the link puts a refusal in the place of
 * each (see CMakeLists.txt). Names are looked up by http/resolver.h. */
#include <netdb.h>
#include <stddef.h>

#define INSTEAD_OF(name) __asm__("__wrap_" #name)

int refuse_getaddrinfo(const char *host, const char *service, const struct addrinfo *hints,
                       struct addrinfo **found) INSTEAD_OF(getaddrinfo);
void refuse_freeaddrinfo(struct addrinfo *found) INSTEAD_OF(freeaddrinfo);
int refuse_getnameinfo(const struct sockaddr *address, socklen_t len, const char *host,
                       socklen_t host_size, const char *service, socklen_t service_size, int flags)
    INSTEAD_OF(getnameinfo);
struct servent *refuse_getservbyname(const char *name, const char *protocol)
    INSTEAD_OF(getservbyname);
struct protoent *refuse_getprotobynumber(int number) INSTEAD_OF(getprotobynumber);

int refuse_getaddrinfo(const char *host, const char *service, const struct addrinfo *hints,
                       struct addrinfo **found)
{
    (void)host, (void)service, (void)hints, (void)found;
    return EAI_FAIL;
}

/* It lies in one object with getaddrinfo(), and would bring that back. */
void refuse_freeaddrinfo(struct addrinfo *found)
{
    (void)found;
}

int refuse_getnameinfo(const struct sockaddr *address, socklen_t len, const char *host,
                       socklen_t host_size, const char *service, socklen_t service_size, int flags)
{
    (void)address, (void)len, (void)host, (void)host_size, (void)service, (void)service_size;
    (void)flags;
    return EAI_FAIL;
}

struct servent *refuse_getservbyname(const char *name, const char *protocol)
{
    (void)name, (void)protocol;
    return NULL;
}

struct protoent *refuse_getprotobynumber(int number)
{
    (void)number;
    return NULL;
}
