#include "sandbox/syscalls.h"

#include "sandbox/process.h"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdbool.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* Linux 5.19: once the broker has a call, only a fatal signal interrupts it. */
#define WAIT_KILLABLE_RECV (1U << 5)

/* A stretch of filter_code. It returns an answer, or falls through to whatever follows. */
struct piece {
    unsigned part;
    unsigned short length;
};

#include "filters.inc"

static unsigned short join_pieces(unsigned parts, struct sock_filter *code)
{
    unsigned short length = 0;
    const struct sock_filter *from = filter_code;
    for (size_t i = 0; i < COUNT_OF(filter_pieces); from += filter_pieces[i++].length) {
        if (filter_pieces[i].part & parts) {
            memcpy(code + length, from, filter_pieces[i].length * sizeof *code);
            length += filter_pieces[i].length;
        }
    }
    code[length++] = (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    return length;
}

int syscalls_load(unsigned parts, int *listener, struct err *err)
{
    struct sock_filter code[COUNT_OF(filter_code) + 1];
    struct sock_fprog program = {join_pieces(parts, code), code};
    bool notifies =
        listener && (parts & (SYSCALLS_METER | SYSCALLS_BROKER | SYSCALLS_NOTE | SYSCALLS_SETGID |
                              SYSCALLS_RENAME | SYSCALLS_USE | SYSCALLS_DIRECT));
    unsigned flags = notifies ? SECCOMP_FILTER_FLAG_NEW_LISTENER | WAIT_KILLABLE_RECV : 0;

    long rc = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program);
    if (rc < 0 && errno == EINVAL && notifies)
        rc = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags & ~WAIT_KILLABLE_RECV, &program);
    if (listener)
        *listener = notifies ? (int)rc : -1;
    if (rc < 0 && errno == EBUSY)
        return err_set(err, -EBUSY,
                       "load the seccomp filter: the kernel allows one supervisor of system calls, "
                       "and whatever started fumehood is one already");
    return rc < 0 ? err_sys(err, "load the seccomp filter") : 0;
}

/* With no filter of ours, each of these says EBADF. */
bool syscalls_are_sealed(void)
{
    return syscall(SYS_tee, -1, -1, 1, 0) < 0 && errno == EINVAL &&
           syscall(SYS_fcntl, -1, F_SETLEASE, F_UNLCK) < 0 && errno == EINVAL;
}

bool syscalls_listener_is_taken(void)
{
    if (prctl(PR_GET_SECCOMP) == 0)
        return false;
    pid_t child = process_clone(0);
    if (child == 0) {
        int listener;
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
        _exit(syscalls_load(SYSCALLS_METER, &listener, NULL) == -EBUSY);
    }
    int status = 0;
    return child > 0 && TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child &&
           status == W_EXITCODE(1, 0);
}
