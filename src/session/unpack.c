#include "session/unpack.h"

#include "base/fd.h"
#include "base/path.h"
#include "base/tar.h"
#include "base/whole_file.h"
#include "sandbox/limits/disk_notes.h"
#include "session/listing.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#define BLOCK_BYTES 4096

struct unpack {
    const struct place *place;
    struct tar_reader *reader;
    bool has_counted;
    uint64_t used; /* of limits.disk */
    uint64_t charge;
    uint64_t placed; /* entries */

    /* The entry in hand. */
    char *name;
    int folder;
    int fd;
    struct whole_file file;
    uint64_t replaced_bytes;
};

static int explain(const struct unpack *unpack, int code, struct err *err)
{
    return place_explain(unpack->place, code, unpack->name, err);
}

/* NULL if it leads outside the place. */
static char *name_for(const struct place *place, const char *path)
{
    AUTO_FREE char *tidy = path_absolute("/", path);
    if (path[0] == '/' || (tidy[1] && !path_is_plain(tidy + 1)))
        return NULL;
    if (!tidy[1])
        return mem_strdup(place->name);
    return strcmp(place->name, ".") == 0 ? mem_strdup(tidy + 1)
                                         : mem_printf("%s%s", place->name, tidy);
}

/* The sandbox's own file system says no by itself too, but only after all has been sent. On the
 * host's disk, the watchdog would end the session. */
static int claim_room(struct unpack *unpack, uint64_t size, struct err *err)
{
    const struct limits *limits = &unpack->place->workspace.settings->limits;
    if (size > limits->file_size_bytes)
        return paths_too_large(unpack->name, "limits.file_size", limits->file_size_bytes, err);
    if (!unpack->has_counted && unpack->place->is_watched && limits->disk_bytes != UNLIMITED)
        unpack->used = listing_count_bytes(unpack->place);
    unpack->has_counted = true;
    uint64_t space = size + -size % BLOCK_BYTES + DISK_ENTRY_BYTES;
    if (space > limits->disk_bytes || unpack->used > limits->disk_bytes - space)
        return err_refuse(err, ERR_TOO_LARGE, "%.200s: limits.disk leaves no room for it",
                          unpack->name);
    unpack->used += space;
    return 0;
}

static int open_folder(struct unpack *unpack, struct err *err)
{
    AUTO_STRLIST made = {0};
    unpack->folder = workspace_open_parent(&unpack->place->workspace, unpack->name, &made);
    unpack->charge += (made.count + 1) * DISK_NAME_BYTES;
    unpack->used += made.count * DISK_NAME_BYTES;
    return explain(unpack, unpack->folder, err);
}

static int make_folder(struct unpack *unpack, mode_t mode)
{
    const char *name = path_name(unpack->name);
    bool is_new = mkdirat(unpack->folder, name, S_IRWXU) == 0;
    if (!is_new && errno != EEXIST)
        return -errno;
    AUTO_FD fd =
        fd_open_beneath(unpack->folder, name, (is_new ? O_RDONLY : O_PATH) | O_DIRECTORY, 0);
    if (fd >= 0 && is_new) {
        unpack->used += BLOCK_BYTES;
        fchmod(fd, mode | S_IRWXU);
    }
    return fd < 0 ? fd : 0;
}

static int open_draft(struct unpack *unpack, mode_t mode)
{
    const char *name = path_name(unpack->name);
    struct stat old;
    bool counted = unpack->place->is_watched &&
                   fstatat(unpack->folder, name, &old, AT_SYMLINK_NOFOLLOW) == 0 &&
                   old.st_nlink == 1;
    unpack->replaced_bytes = counted ? (uint64_t)old.st_blocks * 512 : 0;
    unpack->fd = whole_file_begin(&unpack->file, unpack->folder, name);
    /* A read-only file gives way, as it does to tar: an earlier upload may have brought it. */
    if (unpack->fd == -EACCES)
        unpack->fd = whole_file_begin(&unpack->file, unpack->folder, NULL);
    if (unpack->fd >= 0)
        fchmod(unpack->fd, mode);
    return unpack->fd;
}

static int make_entry(struct unpack *unpack, const struct tar_entry *entry)
{
    mode_t mode = entry->mode & ACCESSPERMS;
    if (S_ISDIR(entry->mode))
        return make_folder(unpack, mode);
    if (S_ISREG(entry->mode))
        return open_draft(unpack, mode);
    return whole_file_begin_link(&unpack->file, unpack->folder, path_name(unpack->name),
                                 entry->target);
}

static int on_begin(void *context, const struct tar_entry *entry, struct err *err)
{
    struct unpack *unpack = context;
    const struct workspace *workspace = &unpack->place->workspace;
    free(unpack->name);
    if (!(unpack->name = name_for(unpack->place, entry->path)))
        return err_refuse(err, ERR_INVALID, "\"%.200s\" leads out of the archive's folder",
                          entry->path);
    if ((S_ISDIR(entry->mode) ? workspace_guards : workspace_pins)(workspace, unpack->name))
        return explain(unpack, -EPERM, err);
    if (S_ISLNK(entry->mode) && !entry->target[0])
        return err_refuse(err, ERR_INVALID, "%.200s: the link has no target", unpack->name);
    int rc = claim_room(unpack, entry->size, err);
    if (rc == 0)
        rc = open_folder(unpack, err);
    return rc < 0 ? rc : explain(unpack, make_entry(unpack, entry), err);
}

static int on_content(void *context, struct bytes data, struct err *err)
{
    struct unpack *unpack = context;
    unpack->charge += data.len;
    return explain(unpack, fd_write_all(unpack->fd, data.data, data.len), err);
}

static int on_end(void *context, struct err *err)
{
    struct unpack *unpack = context;
    int rc = unpack->fd < 0 ? 0 : whole_file_close(&unpack->fd);
    if (rc == 0 && unpack->file.draft[0])
        rc = whole_file_replace(&unpack->file, unpack->folder, path_name(unpack->name));
    if (rc < 0)
        return explain(unpack, rc, err);
    unpack->used -= unpack->replaced_bytes < unpack->used ? unpack->replaced_bytes : unpack->used;
    unpack->replaced_bytes = 0;
    unpack->placed++;
    fd_close(&unpack->folder);
    return 0;
}

struct unpack *unpack_new(const struct place *place)
{
    struct unpack *unpack = mem_alloc(sizeof *unpack);
    *unpack = (struct unpack){
        place, tar_reader_new((struct tar_hooks){on_begin, on_content, on_end, unpack}),
        .folder = -1, .fd = -1};
    return unpack;
}

void unpack_free(struct unpack *unpack)
{
    whole_file_discard(&unpack->file, unpack->folder);
    fd_close(&unpack->fd);
    fd_close(&unpack->folder);
    tar_reader_free(unpack->reader);
    free(unpack->name);
    free(unpack);
}

int unpack_feed(struct unpack *unpack, struct bytes data, bool is_last, struct err *err)
{
    int rc = tar_read(unpack->reader, data, err);
    if (rc == 0 && is_last && !tar_is_complete(unpack->reader))
        rc = err_refuse(err, ERR_INVALID, "the archive is cut short");
    if (rc == 0 || !unpack->placed)
        return rc;
    return err_wrap(err, rc, "only the first %" PRIu64 " of its files and folders arrived",
                    unpack->placed);
}

uint64_t unpack_take_charge(struct unpack *unpack)
{
    uint64_t charge = unpack->charge;
    unpack->charge = 0;
    return charge;
}
