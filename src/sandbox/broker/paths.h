/* Finds the file that a call means, and tells whether it is the run's own.
 *
 * Only the verdict is a wall, and it is passed on the descriptor that the broker then uses. A path
 * that resolved differently than it would for the caller could mislead nobody but the caller. */
#pragma once

#include "sandbox/broker/call.h"

#include <sys/un.h>

/* Descriptors are O_PATH. */
struct fd_path {
    char text[32];
};
/* The name by which a call that takes no descriptor reaches that very file. */
struct fd_path fd_path(int fd);
/* The same, for connecting to a socket file. */
struct sockaddr_un fd_address(int fd);
int call_open_fd(struct call *call, int their_fd);
int call_resolve(struct call *call, int their_dir_fd, const char *path, bool follow);
/* The file that the call's operands name. */
int call_open_operand(struct call *call);
bool call_owns(const struct call *call, int fd);
/* 0 for a file of the run's own, and otherwise -EACCES. A negative `fd` is passed on. */
int call_may_change(const struct call *call, int fd);
