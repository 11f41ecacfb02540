/* The addresses of sockets, and how people write them. No I/O. */
#pragma once

#include "base/err.h"

#include <netinet/in.h>
#include <stdbool.h>
#include <sys/un.h>

union address {
    struct sockaddr any;
    struct sockaddr_in in;
    struct sockaddr_in6 in6;
    struct sockaddr_un un;
};

struct endpoint {
    char host[256]; /* a name, or an address without its brackets */
    uint16_t port;
};

#define ADDRESS_PORT_NEEDED (-1)

/* HOST:PORT or [IPV6]:PORT; with a default, the port may be left out. */
bool address_split(const char *text, int default_port, struct endpoint *out);
int address_of_path(const char *path, union address *out, struct err *err);

socklen_t address_len(const union address *address);
/* The caller frees it. */
char *address_text(const union address *address);
/* Where the port is kept, in network order. Not for a Unix address. */
in_port_t *address_port(union address *address);
