/* The init hears of each new socket (sandbox/unused_namespaces.h), and a signal can interrupt the
 * wait for it. No program expects that of this call. */
#include "../shim.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

int shim_socket(int family, int type, int protocol) REPLACES(socket);

int shim_socket(int family, int type, int protocol)
{
    return (int)TEMP_FAILURE_RETRY(syscall(SYS_socket, family, type, protocol));
}
