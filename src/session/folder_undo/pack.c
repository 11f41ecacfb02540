#include "session/folder_undo/pack.h"

#include "base/fd.h"
#include "base/whole_file.h"

#include <errno.h>
#include <fcntl.h>
#include <search.h>
#include <string.h>
#include <sys/sendfile.h>
#include <unistd.h>

#define BLOCK 4096

struct packed {
    int64_t identity[4]; /* first, as it is the key */
    off_t offset;
    off_t size;
    unsigned holders;
    bool shared;
};

struct pack {
    char *folder;
    uint64_t room;
    int fd;
    off_t end;
    void *by_identity;
};

struct pack *pack_new(const char *folder, uint64_t max_bytes)
{
    struct pack *pack = mem_alloc(sizeof *pack);
    *pack = (struct pack){mem_strdup(folder), max_bytes, -1};
    return pack;
}

void pack_free(struct pack *pack)
{
    fd_close(&pack->fd);
    free(pack->folder);
    free(pack);
}

static struct packed packed_of(const struct stat *info)
{
    return (struct packed){
        {(int64_t)info->st_ino, info->st_size, info->st_ctim.tv_sec, info->st_ctim.tv_nsec}};
}

static int compare(const void *left, const void *right)
{
    return memcmp(left, right, sizeof((struct packed *)0)->identity);
}

static off_t in_blocks(off_t size)
{
    return (size + BLOCK - 1) / BLOCK * BLOCK;
}

struct packed *pack_find(struct pack *pack, const struct stat *info)
{
    struct packed wanted = packed_of(info), **found = tfind(&wanted, &pack->by_identity, compare);
    if (found)
        (*found)->holders++;
    return found ? *found : NULL;
}

static int open_pack(struct pack *pack)
{
    AUTO_FREE char *name = mem_printf("%s/" WHOLE_FILE_PREFIX "XXXXXX", pack->folder);
    return (pack->fd = mkostemp(name, O_CLOEXEC)) < 0 || unlink(name) < 0 ? -errno : 0;
}

/* Returns how much there was. */
static off_t send_bytes(int from, off_t offset, off_t size, int to)
{
    off_t at = offset;
    for (ssize_t sent = 1; sent > 0 && at < offset + size;)
        if ((sent = sendfile(to, from, &at, (size_t)(offset + size - at))) < 0)
            return -errno;
    return at - offset;
}

static void punch(const struct pack *pack, off_t offset, off_t size)
{
    fallocate(pack->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, in_blocks(size));
}

int pack_add(struct pack *pack, int fd, const struct stat *info, bool shared, struct packed **out)
{
    if ((uint64_t)in_blocks(info->st_size) > pack->room)
        return -EDQUOT;
    if ((pack->fd < 0 && open_pack(pack) < 0) || lseek(pack->fd, pack->end, SEEK_SET) < 0)
        return -errno;
    off_t size = send_bytes(fd, 0, info->st_size, pack->fd);
    if (size < 0) {
        punch(pack, pack->end, info->st_size);
        return size == -EDQUOT ? -ENOSPC : (int)size;
    }
    struct packed *packed = *out = mem_alloc(sizeof *packed);
    *packed = packed_of(info);
    packed->offset = pack->end;
    packed->size = size;
    packed->holders = 1;
    struct packed **listed = shared ? tsearch(packed, &pack->by_identity, compare) : NULL;
    packed->shared = listed && *listed == packed;
    pack->end += in_blocks(size);
    pack->room -= (uint64_t)in_blocks(size);
    return 0;
}

int pack_copy(int from, off_t offset, off_t size, int to)
{
    off_t sent = send_bytes(from, offset, size, to);
    return sent < 0 ? (int)sent : ftruncate(to, sent) < 0 ? -errno : 0;
}

int pack_write(const struct pack *pack, const struct packed *packed, int fd)
{
    return pack_copy(pack->fd, packed->offset, packed->size, fd);
}

void pack_release(struct pack *pack, struct packed *packed)
{
    if (!packed || --packed->holders)
        return;
    if (packed->shared)
        tdelete(packed, &pack->by_identity, compare);
    punch(pack, packed->offset, packed->size);
    pack->room += (uint64_t)in_blocks(packed->size);
    free(packed);
}
