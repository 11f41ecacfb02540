/* The init hears of each new socket (sandbox/unused_namespaces.h), and a signal can interrupt the
 * wait for it. No program expects that of these calls. */
#include "../shim.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

int shim_socket(int family, int type, int protocol) REPLACES(socket);
int shim_socketpair(int family, int type, int protocol, int fds[2]) REPLACES(socketpair);

int shim_socket(int family, int type, int protocol)
{
    return (int)TEMP_FAILURE_RETRY(syscall(SYS_socket, family, type, protocol));
}

int shim_socketpair(int family, int type, int protocol, int fds[2])
{
    return (int)TEMP_FAILURE_RETRY(syscall(SYS_socketpair, family, type, protocol, fds));
}
