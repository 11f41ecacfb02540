#include "planner/path_watch.h"

#include <sys/stat.h>

static uint64_t mix(uint64_t value, uint64_t more)
{
    value = (value ^ more) * 0x9e3779b97f4a7c15;
    return value ^ value >> 29;
}

static uint64_t measure(uint64_t value, const struct strlist *paths, bool contents)
{
    for (size_t i = 0; i < paths->count; i++) {
        struct stat info = {0};
        stat(paths->items[i], &info);
        value = mix(mix(value + 1, info.st_dev), info.st_ino);
        if (contents)
            value = mix(mix(mix(value, (uint64_t)info.st_size), (uint64_t)info.st_mtim.tv_sec),
                        (uint64_t)info.st_mtim.tv_nsec);
    }
    return value;
}

uint64_t path_watch_measure(const struct path_watch *stamp)
{
    return measure(measure(0, &stamp->identities, false), &stamp->contents, true);
}

void path_watch_take(struct path_watch *stamp)
{
    stamp->value = path_watch_measure(stamp);
}

bool path_watch_holds(const struct path_watch *stamp)
{
    return path_watch_measure(stamp) == stamp->value;
}

void path_watch_free(struct path_watch *stamp)
{
    strlist_free(&stamp->identities);
    strlist_free(&stamp->contents);
}
