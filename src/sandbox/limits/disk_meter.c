#include "sandbox/limits/disk_meter.h"

#include "base/clock.h"
#include "base/fd.h"
#include "base/path.h"
#include "sandbox/limits/amount.h"
#include "sandbox/limits/disk_account.h"
#include "sandbox/limits/disk_walk.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>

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
    const struct tree *tree;
    bool is_session;
    const char *overlay; /* its path, or NULL */
    int upper_fd;
    const char *packages;
    int roots[ORDER_TREES_MAX];
    size_t root_count;
    uint64_t used_at_start; /* by the file systems' own figures */

    /* The most that the run can have added. What it writes and deletes again stays in this, until a
     * walk of folders that it has left alone shows that they hold less. */
    struct disk_account *account;
    uint64_t owed;
    uint64_t owed_since_walk;
    uint64_t unsettled; /* of `owed`, what no such walk has looked into */
    uint64_t forgiven;
    uint64_t active_ms;

    /* The walk in progress: the packages first, then each root. */
    struct disk_walk walk;
    bool walking;
    size_t next_root;
    struct disk_tally installed, rest;
    uint64_t walk_began_ms;
    uint64_t walk_us; /* of work */
    uint64_t used_at_walk;
    uint64_t urgent_since_ms;

    /* What the last walk found. */
    bool measured;
    uint64_t baseline; /* what was there before the run */
    uint64_t room;     /* under the nearer limit */
    uint64_t packages_room;
    uint64_t used_at_measure;
    uint64_t installed_bytes; /* by this run */
    uint64_t next_walk_ms;
};

static int add_root(struct disk_meter *meter, int fd, const char *path, struct err *err)
{
    if (fd < 0)
        return err_sys(err, "watch %s", path);
    meter->roots[meter->root_count++] = fd;
    int rc = disk_account_add(meter->account, fd, err);
    return rc < 0 ? err_wrap(err, rc, "watch %s", path) : 0;
}

int disk_meter_new(const struct plan *box, int upper_fd, const struct tree *tree,
                   const struct disk_notes *notes, struct timespec began, struct disk_meter **meter,
                   struct err *err)
{
    const struct limits *limits = &box->settings.limits;
    struct disk_meter *made = *meter = mem_alloc(sizeof *made);
    *made = (struct disk_meter){
        .limits = limits,
        .tree = tree,
        .is_session = box->settings.persistent,
        .overlay = plan_find(box, GRANT_OVERLAY).path,
        .upper_fd = upper_fd,
        .packages = plan_find(box, GRANT_PACKAGES).path,
        .account = disk_account_new(tree, notes),
        .walk = {began},
        .room = limits->disk_bytes,
    };
    struct grant grant;
    int rc = 0;
    PLAN_EACH (box, grant)
        if (rc == 0 && grant_is_box_tree(grant.kind))
            rc = add_root(
                made, grant.kind == GRANT_OVERLAY ? upper_fd : open(grant.path, O_PATH | O_CLOEXEC),
                grant.path, err);
    made->used_at_start = made->used_at_measure = disk_account_used(made->account);
    return rc;
}

static void take_news(struct disk_meter *meter, const struct disk_news *news)
{
    /* A file with no name can be kept from a walk, in flight on a socket. */
    uint64_t bytes = amount_sum(news->bytes, news->linked ? meter->forgiven : 0);
    meter->forgiven = news->linked ? 0 : meter->forgiven;
    meter->owed = amount_sum(meter->owed, bytes);
    meter->owed_since_walk = amount_sum(meter->owed_since_walk, bytes);
    meter->unsettled = amount_sum(meter->unsettled, bytes);
    if (news->was_active)
        meter->active_ms = clock_ms();
}

void disk_meter_charge(struct disk_meter *meter, uint64_t bytes)
{
    take_news(meter, &(struct disk_news){.bytes = bytes, .was_active = true});
}

int disk_meter_read(struct disk_meter *meter, const struct tree_list *members, struct err *err)
{
    struct disk_news news;
    int rc = disk_account_read(meter->account, members, &news, err);
    if (rc == 0)
        take_news(meter, &news);
    return rc;
}

/* After a failure to see a descriptor: does the process keep them from us? A session's first is our
 * own. */
static bool is_hiding(const struct disk_meter *meter, const struct tree_list *members, size_t index)
{
    if (errno == ENOENT || errno == ESRCH || (meter->is_session && index == 0))
        return false;
    return tree_stat(meter->tree->proc_fd, members->pids[index]).is_alive;
}

/* An overlay makes up a device for each of its layers. */
static bool is_on_our_disks(const struct disk_meter *meter, int folder, const char *name,
                            dev_t device)
{
    if (disk_account_covers(meter->account, device))
        return true;
    AUTO_FD fd = meter->overlay ? openat(folder, name, O_PATH | O_CLOEXEC) : -1;
    struct statfs system;
    return fd >= 0 && fstatfs(fd, &system) == 0 && system.f_type == OVERLAYFS_SUPER_MAGIC;
}

/* Files that have no name any more, and that the run still holds open. */
static uint64_t unlinked_bytes(struct disk_meter *meter, const struct tree_list *members)
{
    AUTO_BUF seen = buf_with_max(MIB);
    uint64_t bytes = 0;
    unsigned descriptors = 0;
    for (size_t i = 0; i < members->count; i++) {
        char path[32];
        snprintf(path, sizeof path, "%d/fd", members->pids[i]);
        AUTO_DIR fds = fd_open_dir(meter->tree->proc_fd, path);
        meter->rest.blind |= !fds && is_hiding(meter, members, i);
        for (struct dirent *entry; fds && (entry = fd_next_entry(fds));) {
            if (++descriptors > DESCRIPTORS_MAX) {
                meter->rest.blind = true;
                return bytes;
            }
            struct stat info;
            if (fstatat(dirfd(fds), entry->d_name, &info, 0) < 0) {
                meter->rest.blind |= is_hiding(meter, members, i);
                continue;
            }
            if (!S_ISREG(info.st_mode) || info.st_nlink ||
                !is_on_our_disks(meter, dirfd(fds), entry->d_name, info.st_dev))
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

static uint64_t growth_since(const struct disk_meter *meter, uint64_t used)
{
    return amount_above(disk_account_used(meter->account), used);
}

/* The run can put a link there, so it is a folder only if its path is a real one. */
static int open_packages(const struct disk_meter *meter)
{
    if (!meter->packages)
        return -ENOENT;
    if (meter->overlay && path_within(meter->packages, meter->overlay))
        return fd_open_beneath(meter->upper_fd, meter->packages + strlen(meter->overlay) + 1,
                               O_PATH | O_DIRECTORY, 0);
    return fd_open_real(AT_FDCWD, meter->packages, O_PATH | O_DIRECTORY);
}

static void begin_walk(struct disk_meter *meter)
{
    meter->walking = true;
    meter->next_root = 0;
    meter->installed = meter->rest = (struct disk_tally){0};
    meter->walk.skipped = (struct stat){0};
    meter->walk_began_ms = clock_ms();
    meter->used_at_walk = disk_account_used(meter->account);
    meter->walk_us = meter->owed_since_walk = 0;
    AUTO_FD packages = open_packages(meter);
    if (packages < 0)
        return;
    disk_walk_enter(&meter->walk, packages, &meter->installed);
    fstat(packages, &meter->walk.skipped);
}

static bool continue_walk(struct disk_meter *meter, uint64_t slice_us)
{
    uint64_t until_us = clock_us() + slice_us;
    while (disk_walk_continue(&meter->walk, meter->next_root ? &meter->rest : &meter->installed,
                              until_us)) {
        if (meter->next_root == meter->root_count)
            return true;
        disk_walk_enter(&meter->walk, meter->roots[meter->next_root++], &meter->rest);
    }
    meter->walk_us += slice_us;
    return false;
}

/* Whatever we can't see into may have grown as much as its file system. */
static uint64_t growth_unseen(const struct disk_meter *meter)
{
    return amount_above(growth_since(meter, meter->used_at_start), meter->installed_bytes);
}

/* Has the run been still since well before that moment? Otherwise it could be moving files ahead of
 * a walk, or have a call on its way. */
static bool was_still(const struct disk_meter *meter, uint64_t since_ms)
{
    return meter->active_ms + RESCAN_MS <= since_ms;
}

static void settle(struct disk_meter *meter, uint64_t grown)
{
    meter->forgiven = amount_sum(meter->forgiven, amount_above(meter->owed, grown));
    meter->owed = amount_least(meter->owed, grown);
    meter->unsettled = 0;
}

static uint64_t measure_growth(struct disk_meter *meter, const struct tree_list *members)
{
    const struct disk_tally *installed = &meter->installed, *rest = &meter->rest;
    uint64_t unlinked = unlinked_bytes(meter, members);
    meter->installed_bytes = installed->bytes - installed->old_bytes;
    if (!meter->measured) {
        /* An old file may have grown before the first walk came to it. */
        uint64_t unexplained =
            amount_above(growth_unseen(meter), rest->bytes - rest->old_bytes + unlinked);
        meter->baseline = rest->old_bytes - amount_least(rest->touched_bytes, unexplained);
    }
    uint64_t grown = amount_above(rest->bytes, meter->baseline) + unlinked;
    return rest->blind || installed->blind ? amount_most(grown, growth_unseen(meter)) : grown;
}

static enum overrun conclude(struct disk_meter *meter, const struct tree_list *members,
                             uint64_t other)
{
    const struct disk_tally *installed = &meter->installed;
    const struct limits *limits = meter->limits;
    uint64_t grown = measure_growth(meter, members);
    if (was_still(meter, meter->walk_began_ms))
        settle(meter, grown);

    meter->measured = true;
    meter->walking = false;
    meter->urgent_since_ms = 0;
    meter->used_at_measure = meter->used_at_walk;
    meter->next_walk_ms = clock_ms() + RESCAN_MS + meter->walk_us / 50;
    meter->room = amount_above(limits->disk_bytes, grown);
    meter->packages_room = amount_above(limits->packages_bytes, installed->bytes);
    if (meter->packages)
        meter->room = amount_least(meter->room, amount_sum(meter->packages_room, other));
    if (amount_least(grown, meter->owed) + other > limits->disk_bytes)
        return OVERRUN_DISK;
    /* A folder that was already full does not stop a run that leaves it alone. */
    return installed->bytes > limits->packages_bytes &&
                   meter->installed_bytes + installed->touched_bytes
               ? OVERRUN_PACKAGES
               : OVERRUN_NONE;
}

/* Has the run written enough to have passed a limit? */
static bool is_suspect(const struct disk_meter *meter, uint64_t other)
{
    return amount_sum(meter->owed, other) > meter->limits->disk_bytes ||
           (meter->packages && meter->owed_since_walk > meter->packages_room);
}

/* For a run that is well within its limits so far. */
static bool is_worth_walking(const struct disk_meter *meter)
{
    /* A small folder is measured at once, so that what the run deletes there is to its credit. */
    if (!meter->walk_began_ms || (meter->walking && (meter->measured || meter->packages)))
        return true;
    return meter->unsettled > meter->limits->disk_bytes / 4 &&
           (!meter->measured || was_still(meter, clock_ms()));
}

/* When the walk takes too long. Packages that it has not reached may be what grew. */
static enum overrun judge_unseen(const struct disk_meter *meter, uint64_t other)
{
    uint64_t grown = amount_least(growth_since(meter, meter->used_at_start), meter->owed);
    uint64_t more = meter->packages ? meter->limits->packages_bytes : 0;
    return amount_above(grown + other, more) > meter->limits->disk_bytes ? OVERRUN_DISK
                                                                         : OVERRUN_NONE;
}

int disk_meter_check(struct disk_meter *meter, const struct tree_list *members,
                     uint64_t other_bytes, struct err *err)
{
    int rc = disk_meter_read(meter, members, err);
    if (rc < 0)
        return rc;
    uint64_t now = clock_ms();
    bool suspect = is_suspect(meter, other_bytes);
    bool urgent =
        suspect && growth_since(meter, meter->used_at_measure) + other_bytes > meter->room;
    /* Others may free space as fast as the run takes it, so a walk is due now and then anyway. */
    bool due = meter->walking || now >= meter->next_walk_ms;
    if (!urgent && !(due && (suspect || is_worth_walking(meter))))
        return OVERRUN_NONE;
    if (!meter->walking)
        begin_walk(meter);
    if (continue_walk(meter, urgent ? URGENT_SLICE_US : SLICE_US))
        return (int)conclude(meter, members, other_bytes);

    if (urgent && !meter->urgent_since_ms)
        meter->urgent_since_ms = now;
    bool too_long = urgent && now - meter->urgent_since_ms > PATIENCE_MS;
    return too_long ? (int)judge_unseen(meter, other_bytes) : OVERRUN_NONE;
}

int disk_meter_finish(struct disk_meter *meter, uint64_t cpu_us, uint64_t other_bytes,
                      struct err *err)
{
    struct disk_news news;
    int rc = disk_account_close(meter->account, cpu_us, &news, err);
    if (rc < 0)
        return rc;
    take_news(meter, &news);
    if (!is_suspect(meter, other_bytes))
        return OVERRUN_NONE;
    disk_walk_abandon(&meter->walk);
    begin_walk(meter);
    return (int)(continue_walk(meter, (uint64_t)PATIENCE_MS * 1000)
                     ? conclude(meter, &(struct tree_list){0}, other_bytes)
                     : judge_unseen(meter, other_bytes));
}
