#include "session/upload.h"

#include "base/fd.h"
#include "base/path.h"
#include "base/whole_file.h"
#include "run/delivery.h"
#include "session/call.h"
#include "session/life.h"
#include "session/listing.h"

#include <errno.h>

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#define SPOOLED_MIN (64 * KIB)

struct session_upload {
    struct delivery *delivery;
    struct place *place;
    struct place *other; /* with user_home, the other folder that callers fill; or NULL */
    struct limits limits;
    uint64_t serial; /* of its session */
    uint64_t size;
    bool unbounded;
    int spool; /* holds what has come, where the watchdog would count a draft; or -1 */

    /* While it is being finished. */
    const struct session_parts *parts;
    struct session_call *call;
    struct bytes rest;
    int rc;
    struct err err;
};

static int refuse_for_room(const struct session_upload *upload, struct err *err)
{
    return err_refuse(err, ERR_TOO_LARGE, "%.200s: limits.disk leaves no room for it",
                      upload->place->name);
}

static int check_size(const struct session_upload *upload, uint64_t size, struct err *err)
{
    if (size > SESSION_FILE_MAX && !upload->unbounded)
        return paths_too_large(upload->place->name, "what can be written at once", SESSION_FILE_MAX,
                               err);
    if (size > upload->limits.file_size_bytes)
        return paths_too_large(upload->place->name, "limits.file_size",
                               upload->limits.file_size_bytes, err);
    return size > upload->limits.disk_bytes ? refuse_for_room(upload, err) : 0;
}

/* It has no name, so it is no part of the workspace until we know that there is room for it. */
static int open_spool(struct session_upload *upload, struct err *err)
{
    const struct place *place = upload->place;
    char random[CODEC_UUID_SIZE];
    codec_uuid(random);
    AUTO_FREE char *name = mem_printf(WHOLE_FILE_PREFIX "%s", random);
    upload->spool = fd_open_beneath(place->workspace.fd, name, O_RDWR | O_CREAT | O_EXCL, 0);
    int rc = upload->spool < 0 || unlinkat(place->workspace.fd, name, 0) < 0 ? -errno : 0;
    return place_explain(place, rc, place->name, err);
}

int session_upload_begin(struct session *session, const char *path, uint64_t size,
                         struct session_upload **out, struct err *err)
{
    const struct session_parts *parts = session_parts(session);
    gate_touch(parts->gate);
    struct place *place;
    int rc = place_find(parts, path, &place, err);
    if (rc < 0)
        return rc;
    struct session_upload *upload = mem_alloc(sizeof *upload);
    *upload = (struct session_upload){.place = place,
                                      .serial = parts->serial,
                                      .limits = place->workspace.settings->limits,
                                      .spool = -1};
    if (place->is_watched && parts->setup->layout.user_home)
        place_find(parts, place->own_fd < 0 ? "/tmp" : ".", &upload->other, NULL);
    rc = size == UNLIMITED ? 0 : check_size(upload, size, err);
    if (rc == 0)
        rc = delivery_begin(&place->workspace, place->name, &upload->delivery, err);
    if (rc == 0 && place->is_watched && size > SPOOLED_MIN)
        rc = open_spool(upload, err);
    if (rc < 0)
        session_upload_abort(upload);
    else
        *out = upload;
    return rc;
}

void session_upload_lift_bound(struct session_upload *upload)
{
    upload->unbounded = true;
}

int session_upload_add(struct session_upload *upload, struct bytes data, struct err *err)
{
    int rc = check_size(upload, upload->size += data.len, err);
    if (rc < 0 || upload->spool < 0)
        return rc < 0 ? rc : delivery_add(upload->delivery, data, err);
    rc = fd_write_all(upload->spool, data.data, data.len);
    return place_explain(upload->place, rc, upload->place->name, err);
}

static int empty_spool(struct session_upload *upload, struct err *err)
{
    AUTO_FD spool = fd_take(&upload->spool);
    AUTO_FREE char *piece = spool < 0 ? NULL : mem_alloc(SPOOLED_MIN);
    int rc = 0;
    for (off_t at = 0; rc == 0 && spool >= 0 && (uint64_t)at < upload->size;) {
        ssize_t len = pread(spool, piece, SPOOLED_MIN, at);
        rc = len > 0 ? delivery_add(upload->delivery, (struct bytes){piece, (size_t)len}, err)
                     : place_explain(upload->place, len ? -errno : -EIO, upload->place->name, err);
        at += len;
    }
    return rc;
}

/* A file system of the sandbox's own says no by itself. Elsewhere the watchdog would end the
 * session. What has been added so far is in the spool, or else in the workspace, as a draft. */
static bool has_room(const struct session_upload *upload)
{
    uint64_t disk = upload->limits.disk_bytes;
    const struct place *place = upload->place;
    if (!place->is_watched || disk == UNLIMITED)
        return true;
    uint64_t coming = upload->rest.len + (upload->spool < 0 ? 0 : upload->size);
    bool has_other = upload->other && upload->other->is_watched;
    bool fits = workspace_act_as_run(place->workspace.settings, true) == 0 &&
                listing_count_bytes(place) + (has_other ? listing_count_bytes(upload->other) : 0) +
                        coming <=
                    disk;
    workspace_act_as_run(place->workspace.settings, false);
    return fits;
}

static void complete(void *context)
{
    struct session_upload *upload = context;
    upload->rc = check_size(upload, upload->size + upload->rest.len, &upload->err);
    if (upload->rc == 0)
        upload->rc = has_room(upload) ? empty_spool(upload, &upload->err)
                                      : refuse_for_room(upload, &upload->err);
    fd_close(&upload->spool);
    if (upload->rc == 0)
        upload->rc = session_upload_add(upload, upload->rest, &upload->err);
    if (upload->rc == 0)
        upload->rc = delivery_finish(upload->delivery, &upload->err);
}

static void answer(void *context)
{
    struct session_upload *upload = context;
    if (upload->rc < 0) {
        session_call_fail(upload->call, &upload->err);
    } else {
        box_charge(upload->parts->box, delivery_space(upload->place->name, upload->size));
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

static int finish(const struct session_parts *parts, struct session_upload *upload,
                  struct bytes rest, struct session_reply reply, struct err *err)
{
    int rc =
        upload->serial == parts->serial
            ? session_call_begin(parts, GATE_SHARED, reply, &upload->call, err)
            : err_refuse(err, ERR_STOPPING,
                         "the session was paused while the file was on its way; send it again");
    if (rc < 0) {
        session_upload_abort(upload);
        return rc;
    }
    upload->parts = parts;
    upload->rest = rest;
    AUTO_FREE char *path = path_absolute(upload->place->workspace.path, upload->place->name);
    session_call_record(upload->call, AUDIT_UPLOAD, upload->place->name, path,
                        (struct part_reply){on_record_begun, upload});
    return 0;
}

int session_upload_finish(struct session *session, struct session_upload *upload,
                          struct session_reply reply, struct err *err)
{
    return finish(session_parts(session), upload, bytes_of(""), reply, err);
}

int session_write_file(struct session *session, const char *path, struct bytes content,
                       struct session_reply reply, struct err *err)
{
    struct session_upload *upload;
    int rc = session_upload_begin(session, path, content.len, &upload, err);
    return rc < 0 ? rc : finish(session_parts(session), upload, content, reply, err);
}

void session_upload_abort(struct session_upload *upload)
{
    fd_close(&upload->spool);
    delivery_free(upload->delivery);
    place_drop(&upload->place);
    place_drop(&upload->other);
    free(upload);
}
