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
#define SMALL_FILE_MAX (32 * KIB)
#define IN_MEMORY_MAX (512 * KIB)

struct copy {
    int64_t identity[4]; /* first, as it is the key */
    off_t offset;
    off_t size;
    uint64_t charge; /* against the room */
    char *content;   /* if it is in memory */
    unsigned holders;
    bool shared;
};

struct copies {
    char *folder;
    uint64_t room;
    int fd;
    off_t end;
    uint64_t in_memory;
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

static void punch(int fd, off_t offset, off_t size)
{
    if (size > 0)
        fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, size);
}

/* Leaves holes where `from` has them. Returns how much there was. */
static off_t send_bytes(int from, off_t offset, off_t size, int to, off_t to_offset)
{
    off_t at = offset, end = offset + size;
    while (at < end) {
        off_t data = lseek(from, at, SEEK_DATA);
        if (data < 0 && errno != ENXIO)
            return -errno;
        data = data < 0 || data > end ? end : data;
        punch(to, to_offset + at - offset, data - at);
        off_t hole = (at = data) < end ? lseek(from, at, SEEK_HOLE) : end;
        hole = hole <= at || hole > end ? end : hole;
        if (lseek(to, to_offset + at - offset, SEEK_SET) < 0)
            return -errno;
        for (ssize_t sent; at < hole;)
            if ((sent = sendfile(to, from, &at, (size_t)(hole - at))) <= 0)
                return sent < 0 ? -errno : at - offset;
    }
    return size;
}

static int keep_in_memory(struct copies *copies, int fd, struct copy *copy)
{
    copy->content = mem_resize(NULL, (size_t)copy->size + 1, 1);
    if ((copy->size = pread(fd, copy->content, (size_t)copy->size, 0)) < 0)
        return -errno;
    copies->in_memory += copy->charge;
    return 0;
}

static int keep_in_file(struct copies *copies, int fd, struct copy *copy)
{
    if (copies->fd < 0 && (copies->fd = whole_file_nameless(copies->folder)) < 0)
        return copies->fd;
    off_t sent = send_bytes(fd, 0, copy->size, copies->fd, copy->offset = copies->end);
    if (sent < 0) {
        punch(copies->fd, copy->offset, in_blocks(copy->size));
        return sent == -EDQUOT ? -ENOSPC : (int)sent;
    }
    copies->end += in_blocks(copy->size = sent);
    return 0;
}

int copies_add(struct copies *copies, int fd, const struct stat *info, bool shared,
               struct copy **out)
{
    AUTO_FREE struct copy *copy = mem_alloc(sizeof *copy);
    off_t stored = info->st_blocks * 512 + BLOCK;
    bool is_small = (uint64_t)info->st_size <= SMALL_FILE_MAX && copies->in_memory < IN_MEMORY_MAX;
    *copy = copy_of(info);
    copy->size = info->st_size;
    copy->charge = (uint64_t)in_blocks(is_small || copy->size < stored ? copy->size : stored);
    copy->holders = 1;
    if (copy->charge > copies->room)
        return -EDQUOT;
    int rc = (is_small ? keep_in_memory : keep_in_file)(copies, fd, copy);
    if (rc < 0) {
        free(copy->content);
        return rc;
    }
    struct copy **listed = shared ? tsearch(copy, &copies->by_identity, compare) : NULL;
    copy->shared = listed && *listed == copy;
    copies->room -= copy->charge;
    *out = mem_take(&copy);
    return 0;
}

int copies_transfer(int from, off_t offset, off_t size, int to)
{
    off_t sent = send_bytes(from, offset, size, to, 0);
    return sent < 0 ? (int)sent : ftruncate(to, sent) < 0 ? -errno : 0;
}

int copies_write(const struct copies *copies, const struct copy *copy, int fd)
{
    if (!copy->content)
        return copies_transfer(copies->fd, copy->offset, copy->size, fd);
    int rc = fd_write_all(fd, copy->content, (size_t)copy->size);
    return rc == 0 && ftruncate(fd, copy->size) < 0 ? -errno : rc;
}

void copies_release(struct copies *copies, struct copy *copy)
{
    if (!copy || --copy->holders)
        return;
    if (copy->shared)
        tdelete(copy, &copies->by_identity, compare);
    if (copy->content)
        copies->in_memory -= copy->charge;
    else
        punch(copies->fd, copy->offset, in_blocks(copy->size));
    copies->room += copy->charge;
    free(copy->content);
    free(copy);
}
