#include "sandbox/limits/disk_notes.h"

#include "sandbox/limits/amount.h"

#include <linux/fs.h>
#include <sys/syscall.h>

static bool add(struct disk_notes *notes, uint64_t bytes)
{
    notes->bytes = amount_sum(notes->bytes, amount_sum(bytes, DISK_NAME_BYTES));
    return true;
}

bool disk_notes_take(struct disk_notes *notes, const struct seccomp_data *call)
{
    switch (call->nr) {
    case SYS_fallocate:
    case SYS_setxattr:
    case SYS_lsetxattr:
    case SYS_fsetxattr:
        return add(notes, call->args[3]);
#ifdef SYS_link
    case SYS_link:
#endif
    case SYS_linkat:
        notes->links++;
        return add(notes, 0);
    case SYS_ioctl: /* on XFS, it can make each written byte take a whole extent */
        return (unsigned)call->args[1] == FS_IOC_FSSETXATTR && add(notes, UINT64_MAX);
    case SYS_rt_sigaction:
        notes->may_not_wait = true;
        return true;
    default:
        return false;
    }
}
