#include "e2b/route_files.h"

#include "base/path.h"
#include "e2b/places.h"
#include "e2b/sandbox.h"
#include "e2b/unpacking.h"
#include "io/loop.h"
#include "server/route_files.h"
#include "session/files.h"
#include "session/upload.h"

#define STEPS_PER_TURN 8
#define FILES_MAX 10000
#define NO_ROOM 507

void e2b_route_download(struct api_call *call)
{
    AUTO_FREE char *given = api_query(call, "path");
    struct session *session = given ? e2b_session_for(call) : NULL;
    if (!session)
        return;
    struct err err;
    uint64_t size;
    AUTO_FREE char *path = e2b_file_path(session, given, &err);
    int fd = path ? session_open_file_up_to(session, path, UNLIMITED, &size, &err) : -1;
    if (fd < 0)
        api_fail(call, &err);
    else
        route_file_send(call, fd, size);
}

struct upload {
    struct api_call *call;
    char *given; /* in the query, which stands over a part's own name */
    struct unpacking *unpacking;
    struct event *next_turn;
    struct session_upload *file; /* that is being written, */
    char *path;                  /* as its client knows it */
    bool finishing;
    json_t *written;
};

static struct api_call *upload_free(struct upload *upload)
{
    struct api_call *call = upload->call;
    if (upload->file)
        session_upload_abort(upload->file);
    unpacking_free(upload->unpacking);
    loop_drop(&upload->next_turn);
    json_decref(upload->written);
    free(upload->given);
    free(upload->path);
    free(upload);
    return call;
}

static void fail(struct upload *upload, struct err err)
{
    size_t count = json_array_size(upload->written);
    if (count)
        err_wrap(&err, -EIO, "only the first %zu of the files were written", count);
    if (err.kind == ERR_TOO_LARGE)
        api_refuse(upload_free(upload), NO_ROOM, "%s", err.text);
    else
        e2b_fail(upload_free(upload), &err);
}

static struct session *session_of(const struct upload *upload, struct err *err)
{
    return tenant_find_session(api_tenant(upload->call), api_target(upload->call)->session_id, err);
}

static int begin_file(struct upload *upload, const char *name, struct err *err)
{
    const char *given = *upload->given ? upload->given : name;
    if (!*given)
        return err_refuse(err, ERR_INVALID, "a file needs a path, in the query or as its filename");
    if (json_array_size(upload->written) == FILES_MAX)
        return err_refuse(err, ERR_INVALID, "one request may have %d files", FILES_MAX);
    struct session *session = session_of(upload, err);
    if (!session || !(upload->path = e2b_file_path(session, given, err)) ||
        session_upload_begin(session, upload->path, UNLIMITED, &upload->file, err) < 0)
        return -EINVAL;
    session_upload_lift_bound(upload->file);
    return 0;
}

static void go_on(struct upload *upload);

static void on_finished(void *context, json_t *answer, const struct err *err)
{
    (void)answer;
    struct upload *upload = context;
    AUTO_FREE char *path = mem_take(&upload->path);
    upload->finishing = false;
    if (err) {
        fail(upload, *err);
    } else if (!api_connection(upload->call)) {
        api_finish(upload_free(upload), false);
    } else {
        json_array_append_new(upload->written,
                              json_pack("{so so ss}", "name", codec_json_string(path_name(path)),
                                        "path", codec_json_string(path), "type", "file"));
        go_on(upload);
    }
}

static int finish_file(struct upload *upload, struct err *err)
{
    struct session *session = session_of(upload, err);
    struct session_reply reply = {on_finished, upload, api_trace_id(upload->call)};
    if (!session || session_upload_finish(session, mem_take(&upload->file), reply, err) < 0)
        return -EIO;
    upload->finishing = true;
    return 0;
}

static int take_step(struct upload *upload, struct err *err)
{
    struct bytes data;
    int step = unpacking_next(upload->unpacking, &data, err), rc = 0;
    if (step == UNPACKING_BEGIN)
        rc = begin_file(upload, data.data, err);
    else if (step == UNPACKING_DATA)
        rc = session_upload_add(upload->file, data, err);
    else if (step == UNPACKING_END)
        rc = finish_file(upload, err);
    else if (step == UNPACKING_DONE && !json_array_size(upload->written))
        rc = err_refuse(err, ERR_INVALID, "the form has no part with the name \"file\"");
    return rc < 0 ? rc : step;
}

static void go_on(struct upload *upload)
{
    struct err err;
    int step = UNPACKING_WORKED;
    for (int i = 0; i < STEPS_PER_TURN && step > UNPACKING_WANTS_MORE && step < UNPACKING_END; i++)
        step = take_step(upload, &err);
    if (step < 0) {
        fail(upload, err);
    } else if (step == UNPACKING_DONE) {
        json_auto_t *written = json_incref(upload->written);
        api_reply(upload_free(upload), 200, written);
    } else {
        http_pause_body(api_connection(upload->call), step != UNPACKING_WANTS_MORE);
        if (step != UNPACKING_WANTS_MORE && !upload->finishing)
            loop_set_timer(upload->next_turn, 0);
    }
}

static void on_next_turn(int fd, short what, void *upload)
{
    (void)fd, (void)what;
    go_on(upload);
}

static void on_piece(struct api_call *call, struct bytes data)
{
    struct upload *upload = api_state(call);
    unpacking_add(upload->unpacking, data);
    go_on(upload);
}

static void on_end(struct api_call *call)
{
    struct upload *upload = api_state(call);
    unpacking_end(upload->unpacking);
    go_on(upload);
}

static void on_gone(struct api_call *call)
{
    struct upload *upload = api_state(call);
    if (!upload->finishing)
        api_finish(upload_free(upload), false);
}

void e2b_route_upload(struct api_call *call)
{
    static const struct api_hooks hooks = {on_piece, on_end, NULL, on_gone};
    char *given = api_query(call, "path");
    if (!given)
        return;
    struct upload *upload = mem_alloc(sizeof *upload);
    *upload =
        (struct upload){call, given, .written = json_array(),
                        .next_turn = loop_timer(api_site(call)->events, on_next_turn, upload)};
    struct err err;
    if (unpacking_new(http_header(api_head(call), "Content-Type"),
                      http_header(api_head(call), "Content-Encoding"), &upload->unpacking,
                      &err) < 0)
        fail(upload, err);
    else
        api_accept(call, &hooks, upload);
}
