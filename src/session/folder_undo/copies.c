#include "session/folder_undo/copies.h"

#include "base/fd.h"
#include "base/whole_file.h"

#include <errno.h>
#include <fcntl.h>
#include <search.h>
#include <string.h>
#include <sys/sendfile.h>
#include <unistd.h>

#define BLOCK 4096

struct copy {
    int64_t identity[4]; /* first, as it is the key */
    off_t offset;
    off_t size;
    unsigned holders;
    bool shared;
};

struct copies {
    char *folder;
    uint64_t room;
    int fd;
    off_t end;
    void *by_identity;
};

struct copies *copies_new(const char *folder, uint64_t max_bytes)
{
    struct copies *copies = mem_alloc(sizeof *copies);
    *copies = (struct copies){mem_strdup(folder), max_bytes, -1};
    return copies;
}

void copies_free(struct copies *copies)
{
    fd_close(&copies->fd);
    free(copies->folder);
    free(copies);
}

static struct copy copy_of(const struct stat *info)
{
    return (struct copy){
        {(int64_t)info->st_ino, info->st_size, info->st_ctim.tv_sec, info->st_ctim.tv_nsec}};
}

static int compare(const void *left, const void *right)
{
    return memcmp(left, right, sizeof((struct copy *)0)->identity);
}

static off_t in_blocks(off_t size)
{
    return (size + BLOCK - 1) / BLOCK * BLOCK;
}

struct copy *copies_find(struct copies *copies, const struct stat *info)
{
    struct copy wanted = copy_of(info), **found = tfind(&wanted, &copies->by_identity, compare);
    if (found)
        (*found)->holders++;
    return found ? *found : NULL;
}

static int open_file(struct copies *copies)
{
    AUTO_FREE char *name = mem_printf("%s/" WHOLE_FILE_PREFIX "XXXXXX", copies->folder);
    return (copies->fd = mkostemp(name, O_CLOEXEC)) < 0 || unlink(name) < 0 ? -errno : 0;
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

static void punch(const struct copies *copies, off_t offset, off_t size)
{
    fallocate(copies->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, in_blocks(size));
}

int copies_add(struct copies *copies, int fd, const struct stat *info, bool shared,
               struct copy **out)
{
    if ((uint64_t)in_blocks(info->st_size) > copies->room)
        return -EDQUOT;
    if ((copies->fd < 0 && open_file(copies) < 0) || lseek(copies->fd, copies->end, SEEK_SET) < 0)
        return -errno;
    off_t size = send_bytes(fd, 0, info->st_size, copies->fd);
    if (size < 0) {
        punch(copies, copies->end, info->st_size);
        return size == -EDQUOT ? -ENOSPC : (int)size;
    }
    struct copy *copy = *out = mem_alloc(sizeof *copy);
    *copy = copy_of(info);
    copy->offset = copies->end;
    copy->size = size;
    copy->holders = 1;
    struct copy **listed = shared ? tsearch(copy, &copies->by_identity, compare) : NULL;
    copy->shared = listed && *listed == copy;
    copies->end += in_blocks(size);
    copies->room -= (uint64_t)in_blocks(size);
    return 0;
}

int copies_transfer(int from, off_t offset, off_t size, int to)
{
    off_t sent = send_bytes(from, offset, size, to);
    return sent < 0 ? (int)sent : ftruncate(to, sent) < 0 ? -errno : 0;
}

int copies_write(const struct copies *copies, const struct copy *copy, int fd)
{
    return copies_transfer(copies->fd, copy->offset, copy->size, fd);
}

void copies_release(struct copies *copies, struct copy *copy)
{
    if (!copy || --copy->holders)
        return;
    if (copy->shared)
        tdelete(copy, &copies->by_identity, compare);
    punch(copies, copy->offset, copy->size);
    copies->room += (uint64_t)in_blocks(copy->size);
    free(copy);
}
