/* What the preloaded library asks of the broker. Any program of the run can ask the same. */
#pragma once

#include <sys/ioctl.h>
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
