#include "server/route_files.h"

#include "base/fd.h"
#include "session/files.h"
#include "session/listing.h"
#include "session/upload.h"

#include <string.h>
#include <unistd.h>

#define PIECE_SIZE (64 * KIB)
/* A reader that keeps up must not hold the event loop for a whole file. */
#define PIECES_PER_TURN 16

struct download {
    int fd;
    uint64_t left;
    struct event *next_turn;
};

static void on_answer(void *context, json_t *answer, const struct err *err)
{
    if (err)
        api_fail(context, err);
    else
        api_reply(context, answer ? 200 : 204, answer);
}

typedef int path_operation(struct session *session, const char *path, struct session_reply reply,
                           struct err *err);

static void perform(struct api_call *call, path_operation *operation, const char *path)
{
    struct session *session = path ? api_find_session(call) : NULL;
    struct err err;
    if (session && operation(session, path, api_session_reply(call, on_answer), &err) < 0)
        api_fail(call, &err);
}

void route_files_list(struct api_call *call)
{
    AUTO_FREE char *path = api_query(call, "path");
    AUTO_FREE char *recursive = path ? api_query(call, "recursive") : NULL;
    struct err err;
    if (!recursive)
        return;
    if (strcmp(recursive, "false") == 0) {
        perform(call, session_list_children, path);
    } else if (!recursive[0] || strcmp(recursive, "true") == 0) {
        perform(call, session_list_files, path);
    } else {
        err_refuse(&err, ERR_INVALID, "'recursive' must be true or false");
        api_fail(call, &err);
    }
}

void route_file_stat(struct api_call *call)
{
    AUTO_FREE char *path = api_query(call, "path");
    perform(call, session_stat, path);
}

void route_file_make_dir(struct api_call *call)
{
    AUTO_FREE char *path = api_query(call, "path");
    perform(call, session_make_dir, path);
}

void route_file_remove(struct api_call *call)
{
    perform(call, session_remove, api_target(call)->file);
}

void route_file_move(struct api_call *call)
{
    AUTO_FREE char *path = api_query(call, "path");
    AUTO_FREE char *to = path ? api_query(call, "to") : NULL;
    struct session *session = to ? api_find_session(call) : NULL;
    struct err err;
    if (session && session_move(session, path, to, api_session_reply(call, on_answer), &err) < 0)
        api_fail(call, &err);
}

static void end_download(struct api_call *call)
{
    AUTO_FREE struct download *download = api_state(call);
    close(download->fd);
    event_free(download->next_turn);
    api_finish(call, download->left == 0);
}

static void send_pieces(struct api_call *call)
{
    static const struct timeval at_once = {0};
    struct download *download = api_state(call);
    char piece[PIECE_SIZE];
    for (int i = 0; i < PIECES_PER_TURN && !http_is_behind(api_connection(call)); i++) {
        ssize_t len =
            read(download->fd, piece, download->left < PIECE_SIZE ? download->left : PIECE_SIZE);
        if (len > 0) {
            http_send(api_connection(call), (struct bytes){piece, (size_t)len});
            download->left -= (uint64_t)len;
        }
        if (len <= 0 || !download->left) {
            end_download(call);
            return;
        }
    }
    if (!http_is_behind(api_connection(call)))
        evtimer_add(download->next_turn, &at_once);
}

static void on_next_turn(int fd, short what, void *call)
{
    (void)fd, (void)what;
    send_pieces(call);
}

void route_file_get(struct api_call *call)
{
    struct session *session = api_find_session(call);
    if (!session)
        return;
    struct err err;
    uint64_t size;
    int fd = session_open_file(session, api_target(call)->file, &size, &err);
    if (fd < 0)
        api_fail(call, &err);
    else
        route_file_send(call, fd, size);
}

void route_file_send(struct api_call *call, int fd, uint64_t size)
{
    static const struct api_hooks hooks = {.drained = send_pieces, .gone = end_download};
    struct download *download = mem_alloc(sizeof *download);
    uint64_t to_send = strcmp(api_head(call)->method, "HEAD") == 0 ? 0 : size;
    *download =
        (struct download){fd, to_send, evtimer_new(api_site(call)->events, on_next_turn, call)};
    api_accept(call, &hooks, download);
    http_begin(api_connection(call), &(struct http_reply){200, "application/octet-stream"}, size);
    send_pieces(call);
}

static void on_upload_piece(struct api_call *call, struct bytes data)
{
    struct err err;
    int rc = session_upload_add(api_state(call), data, &err);
    if (rc < 0) {
        session_upload_abort(api_state(call));
        api_fail(call, &err);
    }
}

static void on_upload_end(struct api_call *call)
{
    struct err err;
    struct session_upload *upload = api_state(call);
    struct session *session = api_find_session(call);
    if (!session) {
        session_upload_abort(upload);
        return;
    }
    api_accept(call, NULL, NULL);
    if (session_upload_finish(session, upload, api_session_reply(call, on_answer), &err) < 0)
        api_fail(call, &err);
}

static void on_upload_gone(struct api_call *call)
{
    session_upload_abort(api_state(call));
    api_finish(call, false);
}

void route_file_put(struct api_call *call)
{
    static const struct api_hooks hooks = {on_upload_piece, on_upload_end, NULL, on_upload_gone};
    struct session *session = api_find_session(call);
    if (!session)
        return;
    struct err err;
    struct session_upload *upload;
    uint64_t size = api_head(call)->chunked ? UNLIMITED : api_head(call)->length;
    int rc = session_upload_begin(session, api_target(call)->file, size, &upload, &err);
    if (rc < 0) {
        api_fail(call, &err);
        return;
    }
    api_accept(call, &hooks, upload);
}
