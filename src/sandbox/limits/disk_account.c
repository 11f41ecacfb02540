#include "sandbox/limits/disk_account.h"

#include "base/clock.h"
#include "base/fd.h"
#include "sandbox/limits/amount.h"
#include "sandbox/order.h"

#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

/* The most that a microsecond of CPU time makes: of data, of new names, and of the blocks that
 * folders keep when names pass through them. */
enum { DATA_PER_US = 4096, NAMES_PER_US = 1024, FOLDERS_PER_US = 128 };
/* The longest that a running thread's CPU time can be behind. */
#define TICK_MS 10

struct kind {
    long magic;
    bool counted; /* the kernel counts what each process dirties there */
    bool prompt;  /* its figures of free space and free inodes are never behind */
};

/* Any other is neither. */
static const struct kind kinds[] = {
    {EXT4_SUPER_MAGIC, true, true}, {XFS_SUPER_MAGIC, true, true},
    {F2FS_SUPER_MAGIC, true, true}, {BTRFS_SUPER_MAGIC, true, false},
    {TMPFS_MAGIC, false, true},     {OVERLAYFS_SUPER_MAGIC, false, true},
};

/* A figure that others move too. Its last two rises are kept until they are charged, since the sign
 * that the run was at work can come a reading late. */
struct gauge {
    uint64_t value;
    uint64_t rises[2];
};

struct file_system {
    int fd;
    dev_t device;
    struct kind kind;
    struct gauge bytes, inodes;
};

/* Sums over the run's processes, and those that they and we have waited for. */
struct counts {
    uint64_t cpu_ns;
    uint64_t system_us;
    uint64_t dirtied;
    uint64_t sent;      /* to any descriptor */
    uint64_t stores;    /* calls that write, and page faults */
    uint64_t hidden_ns; /* the CPU time of those whose counts we may not read */
    uint64_t pids;      /* their sum, which tells that one has come or gone */
    uint64_t last_pid;  /* that our namespace gave out; 0 if unknown */
};

enum doubt {
    DOUBT_NONE,
    DOUBT_WRITES, /* we know how long the run worked, but not what it wrote */
    DOUBT_ALL,
};

struct disk_account {
    const struct tree *tree;
    const struct disk_notes *notes;
    struct disk_notes noted;
    struct file_system systems[ORDER_TREES_MAX];
    size_t system_count;
    struct counts last;
    uint64_t read_ms;
};

struct disk_account *disk_account_new(const struct tree *tree, const struct disk_notes *notes)
{
    struct disk_account *account = mem_alloc(sizeof *account);
    account->tree = tree;
    account->notes = notes;
    return account;
}

bool disk_account_covers(const struct disk_account *account, dev_t device)
{
    for (size_t i = 0; i < account->system_count; i++)
        if (account->systems[i].device == device)
            return true;
    return false;
}

static uint64_t bytes_used(const struct statfs *info)
{
    return (info->f_blocks - info->f_bfree) * (uint64_t)info->f_frsize;
}

int disk_account_add(struct disk_account *account, int fd, struct err *err)
{
    struct stat file;
    struct statfs info;
    if (fstat(fd, &file) < 0 || fstatfs(fd, &info) < 0)
        return err_sys(err, "examine its file system");
    if (disk_account_covers(account, file.st_dev))
        return 0;
    struct file_system *system = &account->systems[account->system_count++];
    *system = (struct file_system){fd, file.st_dev, .bytes = {bytes_used(&info)},
                                   .inodes = {info.f_files - info.f_ffree}};
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (kinds[i].magic == info.f_type)
            system->kind = kinds[i];
    system->kind.counted &= info.f_bsize <= getpagesize();
    system->kind.prompt &= info.f_blocks && info.f_files; /* one with no size keeps no figures */
    return 0;
}

uint64_t disk_account_used(const struct disk_account *account)
{
    uint64_t used = 0;
    for (size_t i = 0; i < account->system_count; i++)
        used +=
            account->systems[i].bytes.value + account->systems[i].inodes.value * DISK_ENTRY_BYTES;
    return used;
}

static void gauge_move(struct gauge *gauge, uint64_t value)
{
    *gauge = (struct gauge){value, {amount_above(value, gauge->value), gauge->rises[0]}};
}

static uint64_t gauge_charge(struct gauge *gauge)
{
    uint64_t rise = gauge->rises[0] + gauge->rises[1];
    *gauge = (struct gauge){gauge->value};
    return rise;
}

static int read_file_systems(struct disk_account *account, struct err *err)
{
    for (size_t i = 0; i < account->system_count; i++) {
        struct file_system *system = &account->systems[i];
        struct statfs info;
        if (fstatfs(system->fd, &info) < 0)
            return err_sys(err, "read a file system's free space");
        gauge_move(&system->bytes, bytes_used(&info));
        gauge_move(&system->inodes, info.f_files - info.f_ffree);
    }
    return 0;
}

static uint64_t field(const char *text, const char *key)
{
    const char *found = strstr(text, key);
    return found ? strtoull(found + strlen(key), NULL, 10) : 0;
}

static void count_process(const struct tree *tree, pid_t pid, struct counts *counts)
{
    char path[32], text[512];
    snprintf(path, sizeof path, "%d/io", pid);
    bool readable = fd_read_text_at(tree->proc_fd, path, text, sizeof text) > 0;
    struct tree_stat stat = tree_stat(tree->proc_fd, pid);
    uint64_t cpu_ns = tree_cpu_ns(tree, pid) + stat.children_us * 1000;
    counts->cpu_ns += cpu_ns;
    counts->system_us += stat.system_us;
    counts->dirtied += field(text, "\nwrite_bytes:");
    counts->sent += field(text, "\nwchar:");
    counts->stores += field(text, "\nsyscw:") + stat.faults;
    counts->hidden_ns += readable ? 0 : cpu_ns;
    counts->pids += (uint64_t)pid;
}

static struct counts count_run(const struct tree *tree, const struct tree_list *members)
{
    struct rusage reaped = {0};
    getrusage(RUSAGE_CHILDREN, &reaped);
    struct counts counts = {
        .cpu_ns = (tree_time_us(reaped.ru_utime) + tree_time_us(reaped.ru_stime)) * 1000,
        .system_us = tree_time_us(reaped.ru_stime),
        .dirtied = (uint64_t)reaped.ru_oublock * 512,
        .stores = (uint64_t)reaped.ru_minflt,
    };
    for (size_t i = 0; i < members->count; i++)
        count_process(tree, members->pids[i], &counts);
    char text[32];
    fd_read_text_at(tree->proc_fd, "sys/kernel/ns_last_pid", text, sizeof text);
    counts.last_pid = strtoull(text, NULL, 10);
    return counts;
}

/* For a run that has been active. */
static enum doubt find_doubt(const struct disk_account *account, const struct counts *now)
{
    const struct counts *last = &account->last;
    bool turnover = now->pids != last->pids || now->last_pid != last->last_pid || !now->last_pid;
    if (!account->notes || (account->notes->may_not_wait && turnover))
        return DOUBT_ALL;
    return now->hidden_ns != last->hidden_ns || now->dirtied < last->dirtied ? DOUBT_WRITES
                                                                             : DOUBT_NONE;
}

/* What an active run may have added to one file system, beyond the pages that it was seen to dirty.
 */
static uint64_t uncounted(struct file_system *system, const struct counts *last,
                          const struct counts *now, enum doubt doubt)
{
    uint64_t cpu_us = amount_above(now->cpu_ns, last->cpu_ns) / 1000;
    bool unseen = doubt || (!system->kind.counted && now->stores != last->stores);
    if (!system->kind.prompt)
        return doubt == DOUBT_ALL ? UNLIMITED : cpu_us * (unseen ? DATA_PER_US : NAMES_PER_US);
    uint64_t names = gauge_charge(&system->inodes) * DISK_NAME_BYTES;
    if (unseen)
        return names + amount_most(gauge_charge(&system->bytes),
                                   system->kind.counted ? 0 : amount_above(now->sent, last->sent));
    uint64_t folders = amount_above(now->system_us, last->system_us) * FOLDERS_PER_US;
    return names + amount_least(folders, system->bytes.rises[0] + system->bytes.rises[1]);
}

static void take_notes(struct disk_account *account, struct disk_news *news)
{
    const struct disk_notes *notes = account->notes;
    if (!notes)
        return;
    uint64_t asked = notes->bytes == UNLIMITED ? UNLIMITED : notes->bytes - account->noted.bytes;
    news->bytes = amount_sum(news->bytes, asked);
    news->linked = notes->links != account->noted.links;
    account->noted = *notes;
}

static void tell(struct disk_account *account, const struct counts *now, enum doubt doubt,
                 struct disk_news *news)
{
    const struct counts *last = &account->last;
    news->was_active = now->cpu_ns != last->cpu_ns || now->pids != last->pids;
    /* It may have begun before we did, and so before the first figures that we have. */
    uint64_t bytes = last->cpu_ns ? 0 : now->cpu_ns / 1000 * DATA_PER_US;
    for (size_t i = 0; news->was_active && last->cpu_ns && i < account->system_count; i++)
        bytes = amount_sum(bytes, uncounted(&account->systems[i], last, now, doubt));
    news->bytes = amount_sum(bytes, amount_above(now->dirtied, last->dirtied));
    news->linked = !account->notes && news->was_active;
    take_notes(account, news);
    account->last = *now;
    account->read_ms = clock_ms();
}

int disk_account_read(struct disk_account *account, const struct tree_list *members,
                      struct disk_news *news, struct err *err)
{
    *news = (struct disk_news){0};
    if (account->read_ms && clock_ms() < account->read_ms + TICK_MS)
        return 0;
    /* In this order, so that whoever made them grow has been seen at work. */
    int rc = read_file_systems(account, err);
    if (rc < 0)
        return rc;
    struct counts now = count_run(account->tree, members);
    tell(account, &now, find_doubt(account, &now), news);
    return 0;
}

int disk_account_close(struct disk_account *account, uint64_t cpu_us, struct disk_news *news,
                       struct err *err)
{
    int rc = read_file_systems(account, err);
    if (rc < 0)
        return rc;
    /* A template takes the counts of a fork that it reaps. */
    struct counts now = count_run(account->tree, &(struct tree_list){0});
    now.cpu_ns = cpu_us * 1000;
    tell(account, &now, find_doubt(account, &now) == DOUBT_ALL ? DOUBT_ALL : DOUBT_WRITES, news);
    return 0;
}
