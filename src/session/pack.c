#include "session/pack.h"

#include "base/fd.h"
#include "base/tar.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#define STEPS_PER_PART 1024

struct pack {
    const struct place *place;
    bool is_rehearsed;
    struct tree_walk *walk;
    struct tree_entry entry;
    uint64_t total_bytes;

    /* The file in hand. */
    int fd;
    uint64_t size, left;
};

/* Holes and hard links take no room in the sandbox, but would wherever the archive goes. Only a
 * work directory holds more than the code can have written. */
static int count(struct pack *pack, uint64_t size, struct err *err)
{
    const struct place *place = pack->place;
    uint64_t most = place->workspace.settings->limits.disk_bytes;
    if (!place->is_watched && !place->workspace.own_disk)
        return 0;
    if (size > most - pack->total_bytes)
        return paths_too_large(place->name, "limits.disk", most, err);
    pack->total_bytes += size;
    return 0;
}

static void add_header(const struct pack *pack, struct buf *out, struct tar_entry header)
{
    const struct tree_entry *entry = &pack->entry;
    header.path = entry->depth ? entry->below_top : S_ISDIR(header.mode) ? "." : entry->name;
    header.mode &= S_IFMT | ACCESSPERMS;
    header.modified_s = entry->info.stx_mtime.tv_sec;
    if (pack->is_rehearsed)
        tar_add_header(out, &header);
}

/* What has gone since the walk saw it is passed over. */
static int explain(const struct pack *pack, int code, struct err *err)
{
    bool is_gone = code == -ENOENT && pack->entry.depth;
    return is_gone ? 0 : place_explain(pack->place, code, pack->entry.path, err);
}

static int add_file(struct pack *pack, struct buf *out, struct err *err)
{
    AUTO_FD fd = fd_open_beneath(pack->entry.folder, pack->entry.name, O_RDONLY, 0);
    struct stat info;
    if (fd < 0 || fstat(fd, &info) < 0 || !S_ISREG(info.st_mode))
        return explain(pack, fd < 0 ? fd : -ENXIO, err);
    int rc = count(pack, (uint64_t)info.st_size, err);
    if (rc < 0 || !pack->is_rehearsed)
        return rc;
    pack->size = pack->left = (uint64_t)info.st_size;
    add_header(pack, out, (struct tar_entry){.mode = info.st_mode, .size = pack->size});
    if (pack->left)
        pack->fd = fd_take(&fd);
    return 0;
}

static int add_link(struct pack *pack, struct buf *out, struct err *err)
{
    char target[PATH_MAX];
    ssize_t len = readlinkat(pack->entry.folder, pack->entry.name, target, sizeof target - 1);
    if (len < 0)
        return explain(pack, -errno, err);
    target[len] = '\0';
    add_header(pack, out, (struct tar_entry){.target = target, .mode = S_IFLNK | ACCESSPERMS});
    return 0;
}

static int add_entry(struct pack *pack, struct buf *out, struct err *err)
{
    mode_t mode = pack->entry.info.stx_mode;
    if (S_ISREG(mode))
        return add_file(pack, out, err);
    if (!S_ISDIR(mode) && !pack->entry.depth)
        return explain(pack, S_ISLNK(mode) ? -ELOOP : -ENXIO, err);
    if (!S_ISDIR(mode))
        return S_ISLNK(mode) ? add_link(pack, out, err) : 0;
    int rc = tree_walk_enter(pack->walk);
    if (rc >= 0)
        add_header(pack, out, (struct tar_entry){.mode = mode});
    return explain(pack, rc, err);
}

static int add_content(struct pack *pack, struct buf *out, struct err *err)
{
    size_t room = out->max - out->len - TAR_HEADER_MAX / 2;
    size_t wanted = pack->left < room ? pack->left : room;
    ssize_t len = read(pack->fd, buf_reserve(out, wanted), wanted);
    if (len < 0)
        return place_explain(pack->place, -errno, pack->entry.path, err);
    if (len == 0)
        return err_refuse(err, ERR_BUSY, "%.200s: it shrank while it was read", pack->entry.path);
    buf_commit(out, (size_t)len);
    if ((pack->left -= (uint64_t)len) == 0) {
        tar_add_padding(out, pack->size);
        fd_close(&pack->fd);
    }
    return 0;
}

/* Returns 1, or 0 at the end of the walk. */
static int add_next(struct pack *pack, struct buf *out, struct err *err)
{
    int rc = pack->walk ? tree_walk_next(pack->walk, &pack->entry) : 1;
    if (rc == 0)
        return 0;
    rc = pack->walk ? explain(pack, rc, err)
                    : place_walk(pack->place, &pack->walk, &pack->entry, err);
    if (rc == 0 && !pack->entry.leaving &&
        !workspace_hides(&pack->place->workspace, pack->entry.path))
        rc = add_entry(pack, out, err);
    return rc < 0 ? rc : 1;
}

int pack_more(struct pack *pack, struct buf *out, struct err *err)
{
    for (int i = 0; i < STEPS_PER_PART && out->max - out->len >= TAR_HEADER_MAX; i++) {
        bool in_file = pack->fd >= 0;
        int rc = in_file ? add_content(pack, out, err) : add_next(pack, out, err);
        if (rc < 0)
            return rc;
        if (in_file || rc > 0)
            continue;
        if (pack->is_rehearsed) {
            tar_add_end(out);
            return 0;
        }
        tree_walk_drop(&pack->walk);
        *pack = (struct pack){pack->place, .is_rehearsed = true, .fd = -1};
    }
    return 1;
}

struct pack *pack_new(const struct place *place)
{
    struct pack *pack = mem_alloc(sizeof *pack);
    *pack = (struct pack){place, .fd = -1};
    return pack;
}

void pack_free(struct pack *pack)
{
    tree_walk_drop(&pack->walk);
    fd_close(&pack->fd);
    free(pack);
}
