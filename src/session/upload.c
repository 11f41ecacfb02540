#include "session/upload.h"

#include "base/path.h"
#include "run/delivery.h"
#include "session/call.h"
#include "session/files.h"

#include <errno.h>

struct session_upload {
    struct delivery *delivery;
    char *name;
    uint64_t file_size; /* the limit */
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
    if (size > SESSION_FILE_MAX)
        return paths_too_large(upload->name, "what can be written at once", SESSION_FILE_MAX, err);
    if (size > upload->file_size)
        return paths_too_large(upload->name, "limits.file_size", upload->file_size, err);
    if (size > upload->room)
        return err_refuse(err, ERR_TOO_LARGE, "%.200s: limits.disk leaves no room for it",
                          upload->name);
    return 0;
}

int upload_begin(const struct session_parts *parts, const char *path, uint64_t size,
                 struct session_upload **out, struct err *err)
{
    struct workspace workspace = paths_workspace(parts);
    char *name = paths_relative(parts, path, err);
    if (!name)
        return -EINVAL;
    struct session_upload *upload = mem_alloc(sizeof *upload);
    *upload = (struct session_upload){.name = name,
                                      .file_size = workspace.settings->limits.file_size_bytes,
                                      .room = room_left(parts, &workspace)};
    int rc = size == UNLIMITED ? 0 : check_size(upload, size, err);
    if (rc == 0)
        rc = delivery_begin(&workspace, name, &upload->delivery, err);
    if (rc < 0)
        session_upload_abort(upload);
    else
        *out = upload;
    return rc;
}

int session_upload_add(struct session_upload *upload, struct bytes data, struct err *err)
{
    int rc = check_size(upload, upload->size += data.len, err);
    return rc < 0 ? rc : delivery_add(upload->delivery, data, err);
}

static void complete(void *context)
{
    struct session_upload *upload = context;
    if ((upload->rc = session_upload_add(upload, upload->rest, &upload->err)) == 0)
        upload->rc = delivery_finish(upload->delivery, &upload->err);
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
    delivery_free(upload->delivery);
    free(upload->name);
    free(upload);
}
