#include "session/upload.h"

#include "base/path.h"
#include "run/delivery.h"
#include "session/call.h"
#include "session/files.h"

#include <errno.h>

struct session_upload {
    struct delivery *delivery;
    char *name;
    struct limits limits;
    uint64_t size;

    /* While it is being finished. */
    const struct session_parts *parts;
    struct session_call *call;
    struct workspace workspace;
    bool is_watched; /* its workspace is its own, but on the host's disk */
    struct bytes rest;
    int rc;
    struct err err;
};

static int refuse_for_room(const struct session_upload *upload, struct err *err)
{
    return err_refuse(err, ERR_TOO_LARGE, "%.200s: limits.disk leaves no room for it",
                      upload->name);
}

static int check_size(const struct session_upload *upload, uint64_t size, struct err *err)
{
    if (size > SESSION_FILE_MAX)
        return paths_too_large(upload->name, "what can be written at once", SESSION_FILE_MAX, err);
    if (size > upload->limits.file_size_bytes)
        return paths_too_large(upload->name, "limits.file_size", upload->limits.file_size_bytes,
                               err);
    return size > upload->limits.disk_bytes ? refuse_for_room(upload, err) : 0;
}

int upload_begin(const struct session_parts *parts, const char *path, uint64_t size,
                 struct session_upload **out, struct err *err)
{
    struct workspace workspace = paths_workspace(parts);
    char *name = paths_relative(parts, path, err);
    if (!name)
        return -EINVAL;
    struct session_upload *upload = mem_alloc(sizeof *upload);
    *upload = (struct session_upload){.name = name, .limits = workspace.settings->limits};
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

/* A file system of the sandbox's own says no by itself. Elsewhere the watchdog would end the
 * session. What has been added so far is in the workspace already, as a draft. */
static bool has_room(const struct session_upload *upload)
{
    uint64_t disk = upload->limits.disk_bytes;
    return !upload->is_watched || disk == UNLIMITED ||
           files_count_bytes(&upload->workspace) + upload->rest.len <= disk;
}

static void complete(void *context)
{
    struct session_upload *upload = context;
    upload->rc = check_size(upload, upload->size + upload->rest.len, &upload->err);
    if (upload->rc == 0)
        upload->rc = has_room(upload) ? session_upload_add(upload, upload->rest, &upload->err)
                                      : refuse_for_room(upload, &upload->err);
    if (upload->rc == 0)
        upload->rc = delivery_finish(upload->delivery, &upload->err);
}

static void answer(void *context)
{
    struct session_upload *upload = context;
    if (upload->rc < 0) {
        session_call_fail(upload->call, &upload->err);
    } else {
        box_charge(upload->parts->box, delivery_space(upload->name, upload->size));
        session_call_answer(upload->call, NULL);
    }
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
    upload->workspace = paths_workspace(parts);
    upload->is_watched = !parts->setup->layout.work_dir && !upload->workspace.own_disk;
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
