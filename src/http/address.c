#include "http/address.h"

#include "http/parse.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <string.h>

static bool copy_host(struct bytes host, struct endpoint *out)
{
    if (host.len > 2 && host.data[0] == '[' && host.data[host.len - 1] == ']')
        host = (struct bytes){host.data + 1, host.len - 2};
    if (!host.len || host.len >= sizeof out->host)
        return false;
    for (size_t i = 0; i < host.len; i++) {
        if (!isalnum((unsigned char)host.data[i]) && !strchr(".-_:%", host.data[i]))
            return false;
        out->host[i] = host.data[i];
    }
    return true;
}

bool address_split(const char *text, int default_port, struct endpoint *out)
{
    const char *colon = strrchr(text, ':');
    bool has_port = colon && !strchr(colon, ']');
    uint64_t port = (uint64_t)default_port;
    if ((has_port && !http_parse_number(bytes_of(colon + 1), &port)) || port > UINT16_MAX)
        return false;
    *out = (struct endpoint){.port = (uint16_t)port};
    return copy_host((struct bytes){text, has_port ? (size_t)(colon - text) : strlen(text)}, out);
}

int address_of_path(const char *path, union address *out, struct err *err)
{
    size_t len = strlen(path), max = sizeof out->un.sun_path - 1;
    if (!len || len > max)
        return err_set(err, -EINVAL, "a socket's path must have 1 to %zu bytes, not %zu", max, len);
    out->un = (struct sockaddr_un){.sun_family = AF_UNIX};
    memcpy(out->un.sun_path, path, len + 1);
    return 0;
}

socklen_t address_len(const union address *address)
{
    if (address->any.sa_family == AF_UNIX)
        return sizeof address->un;
    return address->any.sa_family == AF_INET ? sizeof address->in : sizeof address->in6;
}

in_port_t *address_port(union address *address)
{
    return address->any.sa_family == AF_INET ? &address->in.sin_port : &address->in6.sin6_port;
}

char *address_text(const union address *address)
{
    char host[INET6_ADDRSTRLEN];
    if (address->any.sa_family == AF_UNIX)
        return mem_printf("unix:%s", address->un.sun_path);
    if (address->any.sa_family == AF_INET)
        return mem_printf("%s:%u", inet_ntop(AF_INET, &address->in.sin_addr, host, sizeof host),
                          ntohs(address->in.sin_port));
    return mem_printf("[%s]:%u", inet_ntop(AF_INET6, &address->in6.sin6_addr, host, sizeof host),
                      ntohs(address->in6.sin6_port));
}
