#include "session/upload.h"

#include "base/fd.h"
#include "base/path.h"
#include "session/call.h"
#include "session/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

struct session_upload {
    struct plan_settings settings;
    char *name;
    char draft[1 + CODEC_UUID_SIZE];
    int folder;
    int fd;
    uint64_t size;
    uint64_t room;

    /* While it is being finished. */
    const struct session_parts *parts;
    struct session_call *call;
    struct bytes rest;
    int rc;
    struct err err;
};

/* A file system of the sandbox's own says no by itself. Elsewhere the watchdog would end the
 * session. */
static uint64_t room_left(const struct session_parts *parts, const struct workspace *workspace)
{
    uint64_t disk = parts->setup->policy->limits.disk_bytes;
    bool is_watched = !parts->setup->layout.work_dir && box_scratch_fd(parts->box) < 0;
    uint64_t used = is_watched ? files_count_bytes(workspace) : 0;
    return used < disk ? disk - used : 0;
}

static int check_size(const struct session_upload *upload, uint64_t size, struct err *err)
{
    uint64_t file_size = upload->settings.limits.file_size_bytes;
    if (size > SESSION_FILE_MAX)
        return paths_too_large(upload->name, "what can be written at once", SESSION_FILE_MAX, err);
    if (size > file_size)
        return paths_too_large(upload->name, "limits.file_size", file_size, err);
    return size > upload->room ? paths_explain(-ENOSPC, upload->name, err) : 0;
}

static int open_draft(struct session_upload *upload, const struct workspace *workspace)
{
    int folder_len = (int)(path_name(upload->name) - upload->name);
    AUTO_FREE char *path = mem_printf("%.*s%s", folder_len, upload->name, upload->draft);
    AUTO_FREE char *folder = mem_printf("%.*s.", folder_len, upload->name);
    if ((upload->fd = workspace_open(workspace, path, O_WRONLY | O_CREAT | O_EXCL, NULL)) < 0)
        return upload->fd;
    upload->folder = fd_open_beneath(workspace->fd, folder, O_PATH | O_DIRECTORY, 0);
    return upload->folder < 0 ? upload->folder : 0;
}

/* A guard is a mount point, which stops a rename only in the sandbox's own mount namespace. */
static bool is_guarded(const struct session_parts *parts, const char *name)
{
    AUTO_FREE char *path = path_absolute(box_folders(parts->box)->workspace, name);
    return path_holder(&parts->setup->layout.guarded, path);
}

int upload_begin(const struct session_parts *parts, const char *path, uint64_t size,
                 struct session_upload **out, struct err *err)
{
    struct workspace workspace = paths_workspace(parts);
    char *name = paths_relative(parts, path, err);
    if (!name)
        return -EINVAL;
    struct session_upload *upload = mem_alloc(sizeof *upload);
    *upload = (struct session_upload){
        *workspace.settings, name, ".", -1, -1, .room = room_left(parts, &workspace)};
    codec_uuid(upload->draft + 1);
    int rc = size == UNLIMITED ? 0 : check_size(upload, size, err);
    if (rc == 0 && (rc = is_guarded(parts, name) ? -EPERM : open_draft(upload, &workspace)) < 0)
        rc = paths_explain(rc, name, err);
    if (rc < 0)
        session_upload_abort(upload);
    else
        *out = upload;
    return rc;
}

int session_upload_add(struct session_upload *upload, struct bytes data, struct err *err)
{
    int rc = check_size(upload, upload->size += data.len, err);
    if (rc == 0 && (rc = fd_write_all(upload->fd, data.data, data.len)) < 0)
        return paths_explain(rc, upload->name, err);
    return rc;
}

/* A file keeps its mode, and a link is replaced, not followed. */
static int put_in_place(const struct session_upload *upload)
{
    const char *base = path_name(upload->name);
    struct statx old;
    if (statx(upload->folder, base, AT_SYMLINK_NOFOLLOW, STATX_TYPE | STATX_MODE, &old) == 0 &&
        S_ISREG(old.stx_mode)) {
        /* A guarded file by another spelling, where the file system ignores case. */
        if (old.stx_attributes & STATX_ATTR_MOUNT_ROOT)
            return -EBUSY;
        if (!(old.stx_mode & S_IWUSR))
            return -EACCES;
        fchmod(upload->fd, old.stx_mode & 0777);
    }
    return renameat(upload->folder, upload->draft, upload->folder, base) < 0 ? -errno : 0;
}

static void complete(void *context)
{
    struct session_upload *upload = context;
    if ((upload->rc = session_upload_add(upload, upload->rest, &upload->err)) < 0)
        return;
    int rc = workspace_act_as_run(&upload->settings, true);
    if (rc == 0)
        rc = put_in_place(upload);
    workspace_act_as_run(&upload->settings, false);
    upload->rc = rc < 0 ? paths_explain(rc, upload->name, &upload->err) : 0;
}

static void answer(void *context)
{
    struct session_upload *upload = context;
    if (upload->rc < 0)
        session_call_fail(upload->call, &upload->err);
    else
        session_call_answer(upload->call, NULL);
    session_upload_abort(upload);
}

static void on_record_begun(void *context, const struct setback *setback)
{
    struct session_upload *upload = context;
    if (!setback) {
        workers_add(upload->parts->workers, (struct chore){complete, answer, upload});
        return;
    }
    session_call_fail(upload->call, &setback->err);
    session_upload_abort(upload);
}

int upload_finish(const struct session_parts *parts, struct session_upload *upload,
                  struct bytes rest, struct session_reply reply, struct err *err)
{
    int rc = session_call_begin(parts, GATE_SHARED, reply, &upload->call, err);
    if (rc < 0) {
        session_upload_abort(upload);
        return rc;
    }
    upload->parts = parts;
    upload->rest = rest;
    AUTO_FREE char *path = path_absolute(box_folders(parts->box)->workspace, upload->name);
    session_call_record(upload->call, AUDIT_UPLOAD, upload->name, path,
                        (struct part_reply){on_record_begun, upload});
    return 0;
}

void session_upload_abort(struct session_upload *upload)
{
    if (upload->folder >= 0 && workspace_act_as_run(&upload->settings, true) == 0)
        unlinkat(upload->folder, upload->draft, 0);
    workspace_act_as_run(&upload->settings, false);
    fd_close(&upload->fd);
    fd_close(&upload->folder);
    free(upload->name);
    free(upload);
}
