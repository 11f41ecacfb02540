/* What the preloaded library asks of the broker. Any program of the run can ask the same. */
#pragma once

#include <stdint.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/un.h>

/* An ioctl on an O_PATH descriptor of something in /proc. It returns a new descriptor that reads
 * it. The argument may have O_CLOEXEC. */
#define BROKER_READ_PROC _IO(0xfb, 1)

/* What follows the family in a Unix socket's address. */
struct unix_name {
    unsigned len;
    char bytes[sizeof(((struct sockaddr_un *)0)->sun_path)];
};

/* The kernel knows a run's abstract socket by a path that has this in it. */
#define ABSTRACT_FILE "/fumehood-abstract-"

/* An ioctl on any descriptor. It turns such a path into the name that the run gave the socket. */
#define BROKER_NAME_SOCKET _IOWR(0xfb, 2, struct unix_name)

#define RESOLVE_NAME_SIZE 256

struct resolve_request {
    uint32_t address; /* the answer, in the network's byte order; 0 if the name has none */
    char name[RESOLVE_NAME_SIZE];
};

/* An ioctl on any descriptor, or none. It fails with ENOTTY where the network is off. */
#define BROKER_RESOLVE _IOWR(0xfb, 8, struct resolve_request)

/* The option that is set on what stands in for a UDP socket. It means nothing to a Unix socket. */
#define DATAGRAM_MARK SO_DONTROUTE
#define NAME_SERVER_PORT 53
