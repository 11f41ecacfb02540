#include "planner/cache.h"

#include "base/codec.h"
#include "base/fd.h"
#include "base/path.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

char *cache_dir(void)
{
    return path_user_dir("XDG_CACHE_HOME", ".cache");
}

static char *entry_path(const char *dir, const char *kind, struct bytes key)
{
    char hash[CODEC_SHA256_SIZE];
    codec_sha256(hash, key);
    return mem_printf("%s/%s-%.32s", dir, kind, hash);
}

bool cache_read(const char *kind, struct bytes key, struct buf *into)
{
    AUTO_FREE char *dir = cache_dir();
    AUTO_FREE char *path = dir ? entry_path(dir, kind, key) : NULL;
    AUTO_FD fd = path ? open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC) : -1;
    struct stat info;
    if (fd < 0 || fstat(fd, &info) < 0 || !S_ISREG(info.st_mode) || info.st_uid != geteuid() ||
        (info.st_mode & 022))
        return false;
    char *room = buf_reserve(into, (size_t)info.st_size);
    if (!room || read(fd, room, (size_t)info.st_size) != info.st_size)
        return false;
    buf_commit(into, (size_t)info.st_size);
    return true;
}

void cache_write(const char *kind, struct bytes key, struct bytes value)
{
    AUTO_FREE char *dir = cache_dir();
    if (!dir || path_make_dirs(AT_FDCWD, dir, 0700) < 0)
        return;
    AUTO_FREE char *path = entry_path(dir, kind, key);
    AUTO_FREE char *draft = mem_printf("%s.XXXXXX", path);
    AUTO_FD fd = mkostemp(draft, O_CLOEXEC);
    if (fd >= 0 && (fd_write_all(fd, value.data, value.len) < 0 || rename(draft, path) < 0))
        unlink(draft);
}
