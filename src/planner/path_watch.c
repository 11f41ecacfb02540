#include "planner/path_watch.h"

#include "base/clock.h"
#include "base/fd.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <sys/resource.h>
#include <sys/stat.h>

#define DESCRIPTOR_SHARE 8
/* A run can put links on the way to a path that make each look take milliseconds. */
#define CHECK_MAX_US 100000
#define LOOKS_PER_CLOCK 16

enum manner { HELD, LOOSE, CONTENT };

/* Descriptors are the process's, so their count is too. */
static atomic_size_t descriptors_held;

static uint64_t mix(uint64_t value, uint64_t more)
{
    value = (value ^ more) * 0x9e3779b97f4a7c15;
    return value ^ value >> 29;
}

static uint64_t mix_time(uint64_t value, struct statx_timestamp time)
{
    return mix(mix(value, (uint64_t)time.tv_sec), time.tv_nsec);
}

/* Of `fd`, or else of `path`. A watch's value is the sum of these. */
static uint64_t stamp(size_t place, int fd, const char *path, enum manner manner)
{
    struct statx info = {0};
    if (statx(fd < 0 ? AT_FDCWD : fd, fd < 0 ? path : "", AT_EMPTY_PATH,
              STATX_BASIC_STATS | STATX_BTIME, &info) < 0)
        return 0;
    uint64_t value = mix(2 * place + (manner == CONTENT), info.stx_dev_major + 0x10000);
    value = mix(mix(value, info.stx_dev_minor), info.stx_ino);
    if (manner != HELD)
        value = mix_time(value, info.stx_mask & STATX_BTIME ? info.stx_btime : info.stx_ctime);
    return manner == CONTENT ? mix_time(mix(value, info.stx_size), info.stx_mtime) : value;
}

/* The identities count first, and then the contents. */
static uint64_t stamp_now(const struct path_watch *watch, size_t i)
{
    size_t identities = watch->identities.count;
    if (i >= identities)
        return stamp(i - identities, -1, watch->contents.items[i - identities], CONTENT);
    bool held = i < watch->identities_taken && watch->fds[i] >= 0;
    return stamp(i, -1, watch->identities.items[i], held ? HELD : LOOSE);
}

uint64_t path_watch_measure(const struct path_watch *watch)
{
    uint64_t value = 0;
    for (size_t i = 0; i < watch->identities.count + watch->contents.count; i++)
        value += stamp_now(watch, i);
    return value;
}

static int hold(const char *path)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NOFILE, &limit);
    bool has_room = descriptors_held++ < limit.rlim_cur / DESCRIPTOR_SHARE;
    int fd = has_room ? open(path, O_PATH | O_CLOEXEC) : -1;
    descriptors_held -= fd < 0;
    return fd;
}

void path_watch_take(struct path_watch *watch)
{
    for (size_t i; (i = watch->identities_taken) < watch->identities.count;
         watch->identities_taken++) {
        const char *path = watch->identities.items[i];
        watch->fds = mem_resize(watch->fds, i + 1, sizeof *watch->fds);
        int fd = watch->fds[i] = hold(path);
        watch->value += stamp(i, fd, path, fd < 0 ? LOOSE : HELD);
    }
    for (size_t i; (i = watch->contents_taken) < watch->contents.count; watch->contents_taken++)
        watch->value += stamp(i, -1, watch->contents.items[i], CONTENT);
}

void path_watch_identity(struct path_watch *watch, const char *path)
{
    strlist_add_unique(&watch->identities, path);
    path_watch_take(watch);
}

void path_watch_content(struct path_watch *watch, const char *path)
{
    strlist_add_unique(&watch->contents, path);
    path_watch_take(watch);
}

bool path_watch_holds(const struct path_watch *watch)
{
    uint64_t value = 0, until_us = 0;
    for (size_t i = 0; i < watch->identities.count + watch->contents.count; i++) {
        value += stamp_now(watch, i);
        if ((i + 1) % LOOKS_PER_CLOCK)
            continue;
        uint64_t now_us = clock_work_us();
        until_us = until_us ? until_us : now_us + CHECK_MAX_US;
        if (now_us > until_us)
            return false;
    }
    return value == watch->value;
}

void path_watch_free(struct path_watch *watch)
{
    for (size_t i = 0; i < watch->identities_taken; i++)
        descriptors_held -= watch->fds[i] >= 0;
    fd_close_each(watch->fds, watch->identities_taken);
    free(watch->fds);
    strlist_free(&watch->identities);
    strlist_free(&watch->contents);
    *watch = (struct path_watch){0};
}
