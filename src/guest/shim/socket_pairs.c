/* Stamps each pair, for a rollback or an image to know its ends by. The init may hear of the call
 * (sandbox/unused_namespaces.h), and no program expects a signal to interrupt that. */
#include "guest/native/pair_stamp.h"
#include "shim.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

int shim_socketpair(int family, int type, int protocol, int fds[2]) REPLACES(socketpair);

int shim_socketpair(int family, int type, int protocol, int fds[2])
{
    int rc = (int)TEMP_FAILURE_RETRY(syscall(SYS_socketpair, family, type, protocol, fds));
    if (rc < 0)
        return rc;
    uint64_t cookie = PAIR_UNSTAMPED;
    syscall(SYS_getsockopt, fds[0], SOL_SOCKET, SO_COOKIE, &cookie, &(socklen_t){sizeof cookie});
    uint32_t stamp = (uint32_t)cookie;
    for (int i = 0; i < 2; i++)
        syscall(SYS_setsockopt, fds[i], SOL_SOCKET, PAIR_STAMP, &stamp, sizeof stamp);
    return rc;
}
