#include "snapshot/packing.h"

#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "base/tree_walk.h"
#include "base/whole_file.h"
#include "changeset/handover.h"

#include <fcntl.h>
#include <limits.h>
#include <search.h>
#include <string.h>
#include <unistd.h>

struct packing {
    const struct roots *roots;
    enum root_id root;
    struct part_writer *writer;
    struct part_writer *stamps;
    struct buf record;
    void *linked; /* the files of this root that have more than one name */
    size_t names;
    int write_rc;
    struct err *err;
};

struct linked_file {
    uint64_t inode; /* first, as it is the key */
    char path[];
};

static const struct workspace *workspace_of(const struct packing *packing)
{
    return &packing->roots->each[packing->root];
}

static int fail(const struct packing *packing, int code, const char *path)
{
    if (packing->write_rc < 0)
        return code;
    if (code == -ENAMETOOLONG || code == -E2BIG)
        return err_refuse(packing->err, ERR_TOO_LARGE, "%s %s", workspace_of(packing)->path,
                          code == -E2BIG ? "has over a million names"
                                         : "has folders nested too deeply");
    return err_set(packing->err, code, "can't read %s/%.200s: %s", workspace_of(packing)->path,
                   path, strerror(-code));
}

static struct buf *begin(struct packing *packing, const char *type)
{
    buf_truncate(&packing->record, 0);
    frame_begin(&packing->record, type);
    return &packing->record;
}

static int send_record(struct packing *packing)
{
    frame_end(&packing->record, 0);
    if (packing->record.overflowed)
        return -ENAMETOOLONG;
    if (!packing->writer)
        return 0;
    return packing->write_rc = part_add(packing->writer, buf_bytes(&packing->record));
}

static int add_extents(struct packing *packing, int fd, const struct statx *info)
{
    off_t size = (off_t)info->stx_size;
    bool has_holes = info->stx_blocks * 512 < info->stx_size;
    for (off_t at = 0, end = size; at < size; at = end) {
        if (has_holes && ((at = lseek(fd, at, SEEK_DATA)) < 0 || at >= size))
            return at >= 0 || errno == ENXIO ? 0 : -errno;
        if (has_holes && ((end = lseek(fd, at, SEEK_HOLE)) <= at || end > size))
            end = size;
        struct buf *record = begin(packing, "data");
        frame_add_number(record, "at", at);
        frame_add_number(record, "size", end - at);
        if (send_record(packing) < 0 ||
            (packing->write_rc =
                 part_add_range(packing->writer, fd, (uint64_t)at, (uint64_t)(end - at))) < 0)
            return packing->write_rc;
    }
    return 0;
}

static int compare_inodes(const void *one, const void *other)
{
    return memcmp(one, other, sizeof(uint64_t));
}

/* NULL unless it has been written under another name. */
static const char *earlier_name(struct packing *packing, const struct tree_entry *entry)
{
    if (!S_ISREG(entry->info.stx_mode) || entry->info.stx_nlink < 2)
        return NULL;
    size_t size = strlen(entry->path) + 1;
    struct linked_file *file = mem_alloc(sizeof *file + size);
    file->inode = entry->info.stx_ino;
    memcpy(file->path, entry->path, size);
    struct linked_file **found = tsearch(file, &packing->linked, compare_inodes);
    if (!found)
        abort();
    if (*found == file)
        return NULL;
    free(file);
    return (*found)->path;
}

/* A socket is nothing without its process, and the pipes in shared memory are our own. */
static const char *type_of(const struct packing *packing, mode_t mode)
{
    return !mode                                                   ? "gone"
           : S_ISREG(mode)                                         ? "file"
           : S_ISDIR(mode)                                         ? "folder"
           : S_ISLNK(mode)                                         ? "link"
           : S_ISFIFO(mode) && packing->root != ROOT_SHARED_MEMORY ? "pipe"
                                                                   : NULL;
}

static void add_stamp(struct packing *packing, const struct tree_entry *entry)
{
    const struct statx *info = &entry->info;
    const int64_t facts[] = {(int64_t)info->stx_ino, (int64_t)info->stx_size, info->stx_mode,
                             info->stx_ctime.tv_sec, info->stx_ctime.tv_nsec};
    part_add(packing->stamps, (struct bytes){entry->path, strlen(entry->path) + 1});
    part_add(packing->stamps, (struct bytes){(const char *)facts, sizeof facts});
}

/* `host` is NULL unless it is under review. -ENOENT if it has gone, and nothing was written. */
static int add_entry(struct packing *packing, const struct tree_entry *entry, const char *host)
{
    const struct statx *info = &entry->info;
    const char *type = type_of(packing, info->stx_mode);
    if (++packing->names > PACKING_NAMES_MAX)
        return -E2BIG;
    if (type)
        add_stamp(packing, entry);
    if (!type || !packing->writer)
        return 0;
    char target[PATH_MAX] = "";
    AUTO_FD fd =
        S_ISREG(info->stx_mode)
            ? workspace_open_as_owner(workspace_of(packing), entry->folder, entry->name, O_RDONLY)
            : -1;
    if (S_ISREG(info->stx_mode) && fd < 0)
        return fd;
    if (S_ISLNK(info->stx_mode) &&
        readlinkat(entry->folder, entry->name, target, sizeof target - 1) < 0)
        return -errno;
    const char *earlier = earlier_name(packing, entry);
    struct buf *record = begin(packing, earlier ? "again" : type);
    frame_add_text(record, "path", entry->path);
    frame_add_number(record, "mode", info->stx_mode & ALLPERMS);
    frame_add_number(record, "seconds", info->stx_mtime.tv_sec);
    frame_add_number(record, "nanoseconds", info->stx_mtime.tv_nsec);
    if (fd >= 0)
        frame_add_number(record, "size", (int64_t)info->stx_size);
    if (earlier || target[0])
        frame_add_text(record, "target", earlier ? earlier : target);
    if (host)
        frame_add_text(record, "host", host);
    int rc = send_record(packing);
    return rc == 0 && fd >= 0 && !earlier ? add_extents(packing, fd, info) : rc;
}

/* A process is at work, and has removed it, or put another kind of thing in its place. */
static bool has_gone(const struct packing *packing, int code)
{
    return !packing->write_rc && (code == -ENOENT || code == -ENOTDIR || code == -ELOOP ||
                                  code == -ENXIO || code == -EINVAL);
}

/* A folder that is closed to its owner is opened for the walk, and closed again after it. */
struct opened_folder {
    int fd;
    mode_t mode;
};

static void close_again(struct opened_folder *folder)
{
    if (folder->fd >= 0)
        fchmod(folder->fd, folder->mode);
    fd_close(&folder->fd);
}

static int enter(const struct packing *packing, struct tree_walk *walk,
                 const struct tree_entry *entry, struct opened_folder *folder)
{
    *folder = (struct opened_folder){-1, entry->info.stx_mode & ALLPERMS};
    if ((folder->mode & S_IRWXU) != S_IRWXU)
        folder->fd = workspace_open_as_owner(workspace_of(packing), entry->folder, entry->name,
                                             O_RDONLY | O_DIRECTORY);
    int rc = tree_walk_enter(walk);
    if (rc < 0)
        close_again(folder);
    return rc;
}

/* Packages are a root of their own, and a draft is of an upload that is still on its way. */
static bool is_left_out(const struct packing *packing, const struct tree_entry *entry)
{
    return (packing->root == ROOT_HOME && packing->roots->packages_in_home &&
            strcmp(entry->path, ROOT_PACKAGES_IN_HOME) == 0) ||
           (S_ISREG(entry->info.stx_mode) && text_starts(entry->name, WHOLE_FILE_PREFIX));
}

/* `top` is in `holder`, and may be ".". */
static int add_tree(struct packing *packing, int holder, const char *top)
{
    int above = fcntl(holder, F_DUPFD_CLOEXEC, 0);
    if (above < 0)
        return fail(packing, -errno, top);
    AUTO_TREE_WALK walk = tree_walk_new(above, top);
    struct opened_folder folders[TREE_WALK_DEPTH_MAX + 1] = {0};
    struct tree_entry entry;
    unsigned depth = 0;
    int rc;
    while ((rc = tree_walk_next(walk, &entry)) > 0) {
        entry.path = entry.below_top;
        if (entry.leaving && depth) {
            close_again(&folders[--depth]);
            continue;
        }
        if (is_left_out(packing, &entry))
            continue;
        rc = entry.depth ? add_entry(packing, &entry, NULL) : 0;
        if (rc == 0 && S_ISDIR(entry.info.stx_mode))
            depth += (rc = enter(packing, walk, &entry, &folders[depth])) >= 0;
        if (rc < 0 && !has_gone(packing, rc))
            break;
    }
    rc = rc < 0 && !(rc == -ENOENT && !depth) ? fail(packing, rc, entry.path) : 0;
    while (depth)
        close_again(&folders[--depth]);
    return rc;
}

static int add_change(struct packing *packing, const struct ledger_entry *change)
{
    AUTO_FD parent = workspace_open_parent(workspace_of(packing), change->path, NULL);
    struct tree_entry entry = {parent, path_name(change->path), change->path};
    int rc = parent < 0 ? parent
             : statx(parent, entry.name, AT_SYMLINK_NOFOLLOW, STATX_BASIC_STATS, &entry.info) < 0
                 ? -errno
                 : 0;
    if (rc < 0 && !has_gone(packing, rc))
        return rc;
    if (is_left_out(packing, &entry))
        return 0;
    AUTO_FREE char *host = handover_spell_state(&change->host);
    rc = add_entry(packing, &entry, host);
    return has_gone(packing, rc) ? 0 : rc;
}

static int add_changes(struct packing *packing)
{
    AUTO_LEDGER changes = {0};
    int rc = handover_list(packing->roots->changeset, &changes, packing->err);
    for (size_t i = 0; rc == 0 && i < changes.count; i++)
        if ((rc = add_change(packing, &changes.entries[i])) < 0)
            fail(packing, rc, changes.entries[i].path);
    return rc;
}

static int add_root(struct packing *packing)
{
    const struct roots *roots = packing->roots;
    bool in_home = packing->root == ROOT_PACKAGES && roots->packages_in_home;
    int fd = roots->each[in_home ? ROOT_HOME : packing->root].fd;
    if (fd < 0)
        return 0;
    frame_add_text(begin(packing, "root"), "name", root_names[packing->root]);
    int rc = send_record(packing);
    if (rc == 0 && packing->root == ROOT_WORKSPACE && roots->changeset)
        rc = add_changes(packing);
    else if (rc == 0)
        rc = add_tree(packing, fd, in_home ? ROOT_PACKAGES_IN_HOME : ".");
    tdestroy(mem_take(&packing->linked), free);
    return rc;
}

int packing_write(const struct roots *roots, struct part_writer *writer,
                  struct snapshot_part *stamp, struct err *err)
{
    AUTO_PART_WRITER stamps = part_writer_new(-1, UINT64_MAX);
    struct packing packing = {roots,     0, writer, stamps, buf_with_max(PACKING_RECORD_MAX),
                              .err = err};
    int rc = 0;
    for (; rc == 0 && packing.root < ROOT_COUNT; packing.root++)
        rc = add_root(&packing);
    buf_free(&packing.record);
    return rc < 0 ? rc : part_finish(stamps, stamp);
}
