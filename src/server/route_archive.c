#include "server/route_archive.h"

#include "session/transfer.h"

struct archive_call {
    struct api_call *call;
    struct transfer *transfer;
    bool replying;
};

static struct transfer *transfer_of(const struct api_call *call)
{
    return ((const struct archive_call *)api_state(call))->transfer;
}

static void on_over(void *context, json_t *answer, const struct err *err)
{
    (void)answer;
    AUTO_FREE struct archive_call *archive = context;
    if (archive->replying)
        api_finish(archive->call, !err);
    else if (err)
        api_fail(archive->call, err);
    else
        api_reply(archive->call, 204, NULL);
}

static void on_gone(struct api_call *call)
{
    transfer_abort(transfer_of(call));
}

static void start(struct api_call *call, const struct api_hooks *api_hooks,
                  struct transfer_hooks hooks)
{
    AUTO_FREE char *path = api_query(call, "path");
    struct session *session = path ? api_find_session(call) : NULL;
    if (!session)
        return;
    AUTO_FREE struct archive_call *archive = mem_alloc(sizeof *archive);
    archive->call = call;
    hooks.reply = (struct session_reply){on_over, archive, api_trace_id(call)};
    struct err err;
    if (transfer_start(session, path, hooks, &archive->transfer, &err) < 0)
        api_fail(call, &err);
    else
        api_accept(call, api_hooks, mem_take(&archive));
}

static void send_piece(void *context, struct buf *data)
{
    struct archive_call *archive = context;
    struct connection *connection = api_connection(archive->call);
    if (!archive->replying) {
        http_expect_bulk(connection);
        http_begin(connection, &(struct http_reply){200, "application/x-tar"}, HTTP_UNKNOWN_LENGTH);
    }
    archive->replying = true;
    http_send_taking(connection, data);
    transfer_pause(archive->transfer, http_is_behind(connection));
}

static void on_drained(struct api_call *call)
{
    transfer_pause(transfer_of(call), false);
}

void route_archive_get(struct api_call *call)
{
    static const struct api_hooks hooks = {.drained = on_drained, .gone = on_gone};
    start(call, &hooks, (struct transfer_hooks){.piece = send_piece});
}

static void on_piece(struct api_call *call, struct bytes data)
{
    if (!transfer_add(transfer_of(call), data))
        http_pause_body(api_connection(call), true);
}

static void on_ready(void *context)
{
    http_pause_body(api_connection(((struct archive_call *)context)->call), false);
}

static void on_end(struct api_call *call)
{
    transfer_end(transfer_of(call));
}

void route_archive_put(struct api_call *call)
{
    static const struct api_hooks hooks = {on_piece, on_end, NULL, on_gone};
    start(call, &hooks, (struct transfer_hooks){.ready = on_ready});
}
