#include "http/reserve.h"

#include "base/fd.h"

#include <sys/eventfd.h>

bool reserve_fill(struct reserve *reserve)
{
    while (reserve->count < COUNT_OF(reserve->fds)) {
        /* Not dup(): each must also hold a place in the host's table of open files. */
        int fd = eventfd(0, EFD_CLOEXEC);
        if (fd < 0)
            return false;
        reserve->fds[reserve->count++] = fd;
    }
    return true;
}

bool reserve_release(struct reserve *reserve)
{
    if (!reserve->count)
        return false;
    fd_close(&reserve->fds[--reserve->count]);
    return true;
}

void reserve_free(struct reserve *reserve)
{
    fd_close_each(reserve->fds, reserve->count);
    reserve->count = 0;
}
