#include "pool/box_trees.h"

#include "base/fd.h"

#include <sys/statvfs.h>

/* An in-memory file system with no more than this is emptied in about a millisecond. */
#define LIGHT_INODES 256
#define LIGHT_BYTES (4 * MIB)

static bool is_heavy(const struct plan *plan, int scratch_fd)
{
    struct statvfs info;
    if (plan_find(plan, GRANT_OVERLAY).path)
        return true;
    return plan_traits(plan)->private_root && fstatvfs(scratch_fd, &info) == 0 &&
           (info.f_files - info.f_ffree > LIGHT_INODES ||
            (info.f_blocks - info.f_bfree) * info.f_frsize > LIGHT_BYTES);
}

static void close_pair(void *context)
{
    AUTO_FREE int *fds = context;
    fd_close_each(fds, 2);
}

void box_trees_close(struct workers *workers, const struct plan *plan, int *workspace_fd,
                     int *scratch_fd)
{
    int *fds = mem_alloc(2 * sizeof *fds);
    fds[0] = fd_take(workspace_fd);
    fds[1] = fd_take(scratch_fd);
    if (is_heavy(plan, fds[1]))
        workers_add(workers, (struct chore){close_pair, NULL, fds});
    else
        close_pair(fds);
}

bool box_trees_are_full(int scratch_fd)
{
    struct statvfs info;
    return scratch_fd >= 0 && fstatvfs(scratch_fd, &info) == 0 && info.f_blocks &&
           (!info.f_bfree || !info.f_ffree);
}
