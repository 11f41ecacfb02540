#include "run/delivery.h"

#include "base/fd.h"
#include "base/path.h"
#include "base/whole_file.h"
#include "sandbox/limits/disk_notes.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

/* More than a tick of the file systems' clock. */
#define BACKDATE_NS 20000000

struct batch {
    const struct workspace *workspace;
    struct changes *changes;
    struct strlist made;
    /* The folder of the last file, which the next is likely to share. */
    int folder;
    struct bytes folder_path;
};

struct delivery {
    struct plan_settings settings;
    bool own_disk;
    char *path;
    int folder;
    int fd;
    struct whole_file file;
};

/* The descriptor is the batch's. */
static int enter_folder(struct batch *batch, const char *path, bool make)
{
    struct bytes wanted = {path, (size_t)(path_name(path) - path)};
    if (!wanted.len)
        return batch->workspace->fd;
    if (batch->folder < 0 || wanted.len != batch->folder_path.len ||
        memcmp(path, batch->folder_path.data, wanted.len) != 0) {
        fd_close(&batch->folder);
        batch->folder = workspace_open_parent(batch->workspace, path, make ? &batch->made : NULL);
        batch->folder_path = wanted;
    }
    return batch->folder;
}

static int check_regular(int folder, const char *name)
{
    struct stat info;
    if (fstatat(folder, name, &info, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT ? 0 : -errno;
    return S_ISREG(info.st_mode) || S_ISDIR(info.st_mode) ? 0
           : S_ISLNK(info.st_mode)                        ? -ELOOP
                                                          : -ENXIO;
}

/* Dated a moment back, so that even a change within the same tick shows. */
static struct file_stamp backdate(int fd)
{
    struct timespec stamp = workspace_now();
    stamp.tv_sec -= stamp.tv_nsec < BACKDATE_NS;
    stamp.tv_nsec += (stamp.tv_nsec < BACKDATE_NS ? 1000000000 : 0) - BACKDATE_NS;
    futimens(fd, (struct timespec[]){stamp, stamp});
    struct statx info;
    if (statx(fd, "", AT_EMPTY_PATH, STATX_BASIC_STATS, &info) < 0)
        return (struct file_stamp){.kind = STAMP_UNKNOWN};
    return file_stamp_of(&info);
}

struct pending {
    struct whole_file file;
    struct file_stamp stamp;
};

/* In a fresh workspace there is nothing to lose, so a file needs no draft. */
static int open_pending(struct batch *batch, const char *path, struct pending *pending)
{
    int folder = enter_folder(batch, path, false);
    if (folder < 0)
        return folder;
    if (batch->workspace->fresh)
        return fd_open_beneath(folder, path_name(path), O_WRONLY | O_CREAT | O_TRUNC, 0666);
    int rc = check_regular(folder, path_name(path));
    return rc < 0 ? rc : whole_file_begin(&pending->file, folder, path_name(path));
}

/* Before any file, so that one with a folder's name is refused before others are in place. */
static int make_way(struct batch *batch, const struct request_file *file, struct pending *pending)
{
    (void)pending;
    int folder = workspace_guards(batch->workspace, file->path)
                     ? -EPERM
                     : enter_folder(batch, file->path, true);
    return folder < 0 ? folder : 0;
}

/* For whoever may read it. */
static int make_executable(int fd)
{
    struct stat info;
    if (fstat(fd, &info) < 0)
        return -errno;
    mode_t mode = (info.st_mode & 0777) | (info.st_mode & 0444) >> 2 | S_IXUSR;
    return fchmod(fd, mode) < 0 ? -errno : 0;
}

static int write_pending(struct batch *batch, const struct request_file *file,
                         struct pending *pending)
{
    AUTO_FD fd = open_pending(batch, file->path, pending);
    int rc = fd < 0 ? fd : fd_write_all(fd, file->content.data, file->content.len);
    if (rc == 0 && file->executable)
        rc = make_executable(fd);
    if (rc < 0)
        return rc;
    if (batch->changes)
        pending->stamp = backdate(fd);
    return whole_file_close(&fd);
}

static int put_in_place(struct batch *batch, const struct request_file *file,
                        struct pending *pending)
{
    int rc = batch->workspace->fresh ? 0 : enter_folder(batch, file->path, false);
    if (rc >= 0 && !batch->workspace->fresh)
        rc = whole_file_replace(&pending->file, rc, path_name(file->path));
    if (rc == 0)
        changes_give(batch->changes, file->path, pending->stamp);
    return rc;
}

/* A folder that holds a file by now stays. */
static void clear_away(struct batch *batch, const struct request_file *files,
                       struct pending *pending, size_t count)
{
    for (size_t i = 0; i < count; i++)
        whole_file_discard(&pending[i].file, enter_folder(batch, files[i].path, false));
    for (size_t i = batch->made.count; i-- > 0;) {
        const char *path = batch->made.items[i];
        unlinkat(enter_folder(batch, path, false), path_name(path), AT_REMOVEDIR);
    }
}

static int write_batch(struct batch *batch, const struct request_file *files, size_t count,
                       struct err *err)
{
    static int (*const passes[])(struct batch *, const struct request_file *,
                                 struct pending *) = {make_way, write_pending, put_in_place};
    AUTO_FREE struct pending *pending = mem_alloc(count * sizeof *pending);
    for (size_t pass = 0; pass < COUNT_OF(passes); pass++) {
        for (size_t i = 0; i < count; i++) {
            int rc = passes[pass](batch, &files[i], &pending[i]);
            if (rc == 0)
                continue;
            clear_away(batch, files, pending, count);
            rc = workspace_explain(batch->workspace, rc, files[i].path, err);
            if (passes[pass] != put_in_place || !i)
                return rc;
            return err_wrap(err, rc, "only the first %zu of the %zu files are in place", i, count);
        }
    }
    for (size_t i = 0; i < batch->made.count; i++)
        changes_give(batch->changes, batch->made.items[i],
                     (struct file_stamp){.kind = STAMP_FOLDER});
    return 0;
}

int delivery_write_all(const struct workspace *workspace, const struct request_file *files,
                       size_t count, struct changes *changes, struct err *err)
{
    if (!count)
        return 0;
    struct batch batch = {workspace, changes, .folder = -1};
    int rc = workspace_act_as_run(workspace->settings, true);
    rc = rc < 0 ? err_set(err, rc, "can't act as the run's user")
                : write_batch(&batch, files, count, err);
    workspace_act_as_run(workspace->settings, false);
    fd_close(&batch.folder);
    strlist_free(&batch.made);
    return rc;
}

void delivery_withdraw(const struct workspace *workspace, struct request_file file,
                       struct changes *changes)
{
    if (workspace_holds(workspace, file.path, file.content) &&
        workspace_act_as_run(workspace->settings, true) == 0) {
        AUTO_FD folder = workspace_open_parent(workspace, file.path, NULL);
        if (unlinkat(folder, path_name(file.path), 0) == 0)
            changes_give(changes, file.path, (struct file_stamp){.kind = STAMP_ABSENT});
    }
    workspace_act_as_run(workspace->settings, false);
}

uint64_t delivery_space(const char *path, uint64_t size)
{
    for (const char *name = path; name; name = strchr(name + 1, '/'))
        size += DISK_NAME_BYTES;
    return size;
}

static int explain(const struct delivery *delivery, int code, struct err *err)
{
    struct workspace workspace = {.own_disk = delivery->own_disk};
    return code < 0 ? workspace_explain(&workspace, code, delivery->path, err) : 0;
}

static int open_draft(struct delivery *delivery, const struct workspace *workspace)
{
    AUTO_STRLIST made = {0};
    if (workspace_guards(workspace, delivery->path))
        return -EPERM;
    if ((delivery->folder = workspace_open_parent(workspace, delivery->path, &made)) < 0)
        return delivery->folder;
    return delivery->fd =
               whole_file_begin(&delivery->file, delivery->folder, path_name(delivery->path));
}

int delivery_begin(const struct workspace *workspace, const char *path, struct delivery **out,
                   struct err *err)
{
    struct delivery *delivery = mem_alloc(sizeof *delivery);
    *delivery =
        (struct delivery){*workspace->settings, workspace->own_disk, mem_strdup(path), -1, -1};
    int rc = workspace_act_as_run(&delivery->settings, true);
    if (rc == 0)
        rc = open_draft(delivery, workspace);
    workspace_act_as_run(&delivery->settings, false);
    if ((rc = explain(delivery, rc, err)) < 0)
        delivery_free(delivery);
    else
        *out = delivery;
    return rc;
}

int delivery_add(struct delivery *delivery, struct bytes data, struct err *err)
{
    return explain(delivery, fd_write_all(delivery->fd, data.data, data.len), err);
}

int delivery_finish(struct delivery *delivery, struct err *err)
{
    int rc = whole_file_close(&delivery->fd);
    if (rc == 0 && (rc = workspace_act_as_run(&delivery->settings, true)) == 0)
        rc = whole_file_replace(&delivery->file, delivery->folder, path_name(delivery->path));
    workspace_act_as_run(&delivery->settings, false);
    return explain(delivery, rc, err);
}

void delivery_free(struct delivery *delivery)
{
    if (!delivery)
        return;
    if (delivery->folder >= 0 && workspace_act_as_run(&delivery->settings, true) == 0)
        whole_file_discard(&delivery->file, delivery->folder);
    workspace_act_as_run(&delivery->settings, false);
    fd_close(&delivery->fd);
    fd_close(&delivery->folder);
    free(delivery->path);
    free(delivery);
}
