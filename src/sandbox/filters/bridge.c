/* All that the helper for the service's TLS may call. It makes no socket and no connection, opens
 * no file, starts no process and signals nobody. */
#include "rules.h"

#include <fcntl.h>
#include <sys/mman.h>

const struct rule bridge_calls[] = {
    {"the event loop", ALLOW,
     "epoll_ctl epoll_wait epoll_pwait ?epoll_pwait2 poll ppoll clock_gettime gettimeofday time "
     "restart_syscall"},
    {"the sockets that it is handed", ALLOW, "read write recvfrom recvmsg shutdown close"},
    {"descriptor flags", ALLOW, "fcntl", {IS(1, F_GETFL)}},
    {"descriptor flags", ALLOW, "fcntl", {IS(1, F_SETFL)}},
    {"memory that is not code", ALLOW, "mmap mprotect", {MASKED(2, PROT_EXEC, 0)}},
    {"the C library", ALLOW,
     "brk munmap mremap madvise futex getrandom getpid rt_sigprocmask rt_sigreturn exit_group"},
    {0},
};
