#include "sandbox/limits/disk_walk.h"

#include "base/clock.h"
#include "base/fd.h"
#include "sandbox/limits/disk_notes.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/sysmacros.h>

#define ENTRIES_MAX 500000

static bool is_before(struct statx_timestamp stamp, struct timespec moment)
{
    return stamp.tv_sec < moment.tv_sec ||
           (stamp.tv_sec == moment.tv_sec && stamp.tv_nsec < moment.tv_nsec);
}

static void visit(struct disk_walk *walk, int dir_fd, const char *name, struct disk_tally *tally)
{
    struct statx info;
    if (statx(dir_fd, name, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH, STATX_BASIC_STATS | STATX_BTIME,
              &info) < 0) {
        tally->blind |= errno != ENOENT;
        return;
    }
    if (info.stx_ino == walk->skipped.st_ino &&
        makedev(info.stx_dev_major, info.stx_dev_minor) == walk->skipped.st_dev)
        return;
    bool is_dir = S_ISDIR(info.stx_mode), is_touched = !is_before(info.stx_ctime, walk->began);
    bool is_old =
        info.stx_mask & STATX_BTIME ? is_before(info.stx_btime, walk->began) : !is_touched;
    uint64_t links = is_dir || !info.stx_nlink ? 1 : info.stx_nlink;
    uint64_t bytes = info.stx_blocks * 512 / links + DISK_ENTRY_BYTES;
    tally->bytes += bytes;
    tally->old_bytes += is_old ? bytes : 0;
    tally->touched_bytes += is_old && is_touched ? bytes : 0;
    if (!is_dir)
        return;

    bool too_deep = walk->depth == DISK_WALK_DEPTH_MAX;
    DIR *dir = too_deep ? NULL : fd_open_dir(dir_fd, *name ? name : ".");
    /* A folder that was closed to us before the run began, and still is, hides nothing new. */
    if (dir)
        walk->open[walk->depth++] = dir;
    else
        tally->blind |= too_deep || (errno != ENOENT && (is_touched || errno != EACCES));
}

void disk_walk_enter(struct disk_walk *walk, int fd, struct disk_tally *tally)
{
    visit(walk, fd, "", tally);
}

bool disk_walk_continue(struct disk_walk *walk, struct disk_tally *tally, uint64_t until_us)
{
    while (walk->depth && clock_us() < until_us) {
        DIR **dir = &walk->open[walk->depth - 1];
        tally->blind |= tally->entries >= ENTRIES_MAX;
        errno = 0;
        struct dirent *entry = tally->entries < ENTRIES_MAX ? fd_next_entry(*dir) : NULL;
        if (entry) {
            tally->entries++;
            visit(walk, dirfd(*dir), entry->d_name, tally);
        } else {
            tally->blind |= errno && errno != ENOENT;
            fd_close_dir(dir);
            walk->depth--;
        }
    }
    return !walk->depth;
}

void disk_walk_abandon(struct disk_walk *walk)
{
    while (walk->depth)
        fd_close_dir(&walk->open[--walk->depth]);
}
