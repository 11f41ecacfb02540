#include "sandbox/limits/disk_meter.h"

#include "base/clock.h"
#include "base/fd.h"
#include "sandbox/limits/disk_walk.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#define RESCAN_MS 500
/* How long one check may walk: when nothing is amiss, and when the limit may have been passed. */
#define SLICE_US 2000
#define URGENT_SLICE_US 10000
/* An urgent walk that takes longer than this counts as one that can't see. */
#define PATIENCE_MS 1000
/* So does a run with more descriptors than this, in all of its processes together. */
#define DESCRIPTORS_MAX 8192

struct disk_meter {
    const struct limits *limits;
    const char *packages;
    struct {
        int fd;
        dev_t device;
    } roots[ORDER_TREES_MAX];
    size_t root_count;
    uint64_t used_at_start; /* by the file systems' own figures */

    /* The walk in progress: the packages first, then each root. */
    struct disk_walk walk;
    bool walking;
    size_t next_root;
    struct disk_tally installed, rest;
    uint64_t walk_began_ms;
    uint64_t used_at_walk;
    uint64_t urgent_since_ms;

    /* What the last walk found. */
    bool measured;
    uint64_t baseline; /* what was there before the run */
    uint64_t room;     /* under the nearer limit */
    uint64_t used_at_measure;
    uint64_t installed_bytes; /* by this run */
    uint64_t next_walk_ms;
};

static uint64_t file_systems_used(const struct disk_meter *meter);

struct disk_meter *disk_meter_new(const struct plan *box, struct timespec began)
{
    const struct limits *limits = &box->settings.limits;
    AUTO_FREE struct disk_meter *meter = mem_alloc(sizeof *meter);
    *meter = (struct disk_meter){limits, plan_find(box, GRANT_PACKAGES).path, .walk = {began},
                                 .room = limits->disk_bytes};
    if (limits->disk_bytes == UNLIMITED &&
        (!meter->packages || limits->packages_bytes == UNLIMITED))
        return NULL;
    struct grant grant;
    PLAN_EACH (box, grant) {
        struct stat info;
        AUTO_FD fd = grant_is_box_tree(grant.kind) ? open(grant.path, O_PATH | O_CLOEXEC) : -1;
        if (fd < 0 || fstat(fd, &info) < 0)
            continue;
        meter->roots[meter->root_count].fd = fd_take(&fd);
        meter->roots[meter->root_count++].device = info.st_dev;
    }
    meter->used_at_start = meter->used_at_measure = file_systems_used(meter);
    return meter->root_count ? mem_take(&meter) : NULL;
}

static bool is_watched_device(const struct disk_meter *meter, dev_t device, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (meter->roots[i].device == device)
            return true;
    return false;
}

/* Files that have no name any more, and that the run still holds open. */
static uint64_t unlinked_bytes(struct disk_meter *meter, const struct tree *tree,
                               const struct tree_list *members)
{
    AUTO_BUF seen = buf_with_max(MIB);
    uint64_t bytes = 0;
    unsigned descriptors = 0;
    for (size_t i = 0; i < members->count; i++) {
        char path[32];
        snprintf(path, sizeof path, "%d/fd", members->pids[i]);
        AUTO_DIR fds = fd_open_dir(tree->proc_fd, path);
        for (struct dirent *entry; fds && (entry = fd_next_entry(fds));) {
            if (++descriptors > DESCRIPTORS_MAX) {
                meter->rest.blind = true;
                return bytes;
            }
            struct stat info;
            if (fstatat(dirfd(fds), entry->d_name, &info, 0) < 0 || !S_ISREG(info.st_mode) ||
                info.st_nlink || !is_watched_device(meter, info.st_dev, meter->root_count))
                continue;
            char key[32];
            snprintf(key, sizeof key, "(%lu)", (unsigned long)info.st_ino);
            if (bytes_contain(buf_bytes(&seen), key))
                continue;
            buf_add_text(&seen, key);
            bytes += (uint64_t)info.st_blocks * 512;
        }
    }
    return bytes;
}

static uint64_t file_systems_used(const struct disk_meter *meter)
{
    uint64_t used = 0;
    for (size_t i = 0; i < meter->root_count; i++) {
        struct statvfs info;
        if (!is_watched_device(meter, meter->roots[i].device, i) &&
            fstatvfs(meter->roots[i].fd, &info) == 0)
            used += (info.f_blocks - info.f_bfree) * info.f_frsize;
    }
    return used;
}

static uint64_t above(uint64_t value, uint64_t floor)
{
    return value > floor ? value - floor : 0;
}

static uint64_t least(uint64_t one, uint64_t other)
{
    return one < other ? one : other;
}

static void begin_walk(struct disk_meter *meter, uint64_t used)
{
    meter->walking = true;
    meter->next_root = 0;
    meter->installed = meter->rest = (struct disk_tally){0};
    meter->walk.skipped = (struct stat){0};
    meter->walk_began_ms = clock_ms();
    meter->used_at_walk = used;
    /* The run can put a link there, so it is a folder only if its path is a real one. */
    AUTO_FD root = meter->packages ? open("/", O_PATH | O_CLOEXEC) : -1;
    AUTO_FD packages =
        root < 0 ? -1 : fd_open_beneath(root, meter->packages + 1, O_PATH | O_DIRECTORY, 0);
    if (packages < 0)
        return;
    disk_walk_enter(&meter->walk, packages, &meter->installed);
    fstat(packages, &meter->walk.skipped);
}

static bool continue_walk(struct disk_meter *meter, uint64_t until_us)
{
    while (disk_walk_continue(&meter->walk, meter->next_root ? &meter->rest : &meter->installed,
                              until_us)) {
        if (meter->next_root == meter->root_count)
            return true;
        disk_walk_enter(&meter->walk, meter->roots[meter->next_root++].fd, &meter->rest);
    }
    return false;
}

/* Whatever we can't see into is charged all that its file system has grown. */
static uint64_t growth_unseen(const struct disk_meter *meter, uint64_t used)
{
    return above(above(used, meter->used_at_start), meter->installed_bytes);
}

static enum overrun conclude(struct disk_meter *meter, uint64_t used, uint64_t unlinked,
                             uint64_t other)
{
    const struct disk_tally *installed = &meter->installed, *rest = &meter->rest;
    const struct limits *limits = meter->limits;
    meter->installed_bytes = installed->bytes - installed->old_bytes;
    if (!meter->measured) {
        /* An old file may have grown before the first walk came to it. */
        uint64_t unexplained =
            above(growth_unseen(meter, used), rest->bytes - rest->old_bytes + unlinked);
        meter->baseline = rest->old_bytes - least(rest->touched_bytes, unexplained);
    }
    uint64_t grown = above(rest->bytes, meter->baseline) + unlinked;
    if ((rest->blind || installed->blind) && growth_unseen(meter, used) > grown)
        grown = growth_unseen(meter, used);

    meter->measured = true;
    meter->walking = false;
    meter->urgent_since_ms = 0;
    meter->used_at_measure = meter->used_at_walk;
    meter->next_walk_ms = clock_ms() + RESCAN_MS + 2 * (clock_ms() - meter->walk_began_ms);
    meter->room = above(limits->disk_bytes, grown);
    if (meter->packages)
        meter->room = least(meter->room, above(limits->packages_bytes, installed->bytes) + other);
    if (grown + other > limits->disk_bytes)
        return OVERRUN_DISK;
    /* A folder that was already full does not stop a run that leaves it alone. */
    return installed->bytes > limits->packages_bytes &&
                   meter->installed_bytes + installed->touched_bytes
               ? OVERRUN_PACKAGES
               : OVERRUN_NONE;
}

enum overrun disk_meter_check(struct disk_meter *meter, const struct tree *tree,
                              const struct tree_list *members, uint64_t other_bytes)
{
    uint64_t used = file_systems_used(meter), now = clock_ms();
    bool urgent = above(used, meter->used_at_measure) + other_bytes > meter->room;
    /* Others may free space as fast as the run takes it, so a walk is due now and then anyway. */
    if (!meter->walking && !urgent && now < meter->next_walk_ms)
        return OVERRUN_NONE;
    if (!meter->walking)
        begin_walk(meter, used);
    if (continue_walk(meter, clock_us() + (urgent ? URGENT_SLICE_US : SLICE_US)))
        return conclude(meter, used, unlinked_bytes(meter, tree, members), other_bytes);

    if (urgent && !meter->urgent_since_ms)
        meter->urgent_since_ms = now;
    /* Packages that this walk has not reached may be what grew. */
    uint64_t allowed = meter->limits->disk_bytes,
             more = meter->packages ? meter->limits->packages_bytes : 0;
    return urgent && now - meter->urgent_since_ms > PATIENCE_MS &&
                   above(above(used, meter->used_at_start) + other_bytes, more) > allowed
               ? OVERRUN_DISK
               : OVERRUN_NONE;
}
