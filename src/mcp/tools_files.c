#include "mcp/tools_files.h"

#include "base/fd.h"
#include "mcp/content.h"
#include "session/files.h"
#include "session/listing.h"
#include "session/upload.h"

struct file_call {
    struct buf decoded; /* a file that is being written */
    bool is_base64;
    struct err not_a_file; /* why a path is being listed instead */
};

static struct file_call *state_of(const struct mcp_call *call)
{
    return mcp_call_state(call);
}

static void release(void *state)
{
    buf_free(&((struct file_call *)state)->decoded);
}

static struct bytes content_of(const struct mcp_call *call)
{
    return mcp_call_flag(call, "base64") ? buf_bytes(&state_of(call)->decoded)
                                         : mcp_call_bytes(call, "content");
}

static void on_written(void *context, json_t *answer, const struct err *err)
{
    (void)answer;
    struct mcp_call *call = context;
    const char *path = mcp_call_bytes(call, "path").data;
    size_t len = content_of(call).len;
    AUTO_FREE char *text = mem_printf("wrote %zu bytes to %s", len, path);
    if (err)
        mcp_call_fail(call, err->text);
    else
        mcp_call_finish(call, mcp_content_text(text, json_pack("{ss sI}", "path", path, "size",
                                                               (json_int_t)len)));
}

static void store_content(struct mcp_call *call, struct session *session)
{
    const char *path = mcp_call_bytes(call, "path").data;
    struct err err;
    if (session_write_file(
            session, path, content_of(call),
            (struct session_reply){on_written, call, mcp_call_options(call)->trace_id}, &err) < 0)
        mcp_call_fail(call, err.text);
}

static void decode_content(void *context)
{
    struct mcp_call *call = context;
    struct bytes given = mcp_call_bytes(call, "content");
    state_of(call)->decoded = buf_with_max(given.len);
    state_of(call)->is_base64 = codec_add_unbase64(&state_of(call)->decoded, given) == 0;
}

static void on_decoded(void *context)
{
    struct mcp_call *call = context;
    struct session *session = mcp_call_session(call);
    if (session && !state_of(call)->is_base64)
        mcp_call_fail(call, "`content` is not base64");
    else if (session)
        store_content(call, session);
}

static void write_file(struct mcp_call *call, struct session *session)
{
    if (mcp_call_flag(call, "base64"))
        workers_add(mcp_call_workers(call), (struct chore){decode_content, on_decoded, call});
    else
        store_content(call, session);
}

static json_int_t offset_of(const struct mcp_call *call)
{
    return json_integer_value(mcp_call_argument(call, "offset"));
}

static int check_read(const struct mcp_call *call, struct err *err)
{
    return offset_of(call) < 0 ? err_set(err, -EINVAL, "`offset` can't be negative") : 0;
}

static void on_listed(void *context, json_t *listing, const struct err *err)
{
    struct mcp_call *call = context;
    if (err)
        mcp_call_fail(call, state_of(call)->not_a_file.text);
    else
        mcp_call_finish(call,
                        mcp_content_listing(listing, mcp_call_options(call)->max_output_bytes));
}

static void read_file(struct mcp_call *call, struct session *session)
{
    const char *path = mcp_call_bytes(call, "path").data;
    uint64_t size;
    struct err not_a_folder;
    AUTO_FD fd = session_open_file(session, path, &size, &state_of(call)->not_a_file);
    if (fd >= 0)
        mcp_call_finish(call, mcp_content_file(fd, path, size, (uint64_t)offset_of(call),
                                               mcp_call_options(call)->max_output_bytes));
    else if (state_of(call)->not_a_file.kind != ERR_INVALID ||
             session_list_own_files(session, path, (struct session_reply){on_listed, call},
                                    &not_a_folder) < 0)
        mcp_call_fail(call, state_of(call)->not_a_file.text);
}

const struct mcp_tool mcp_file_tools[] = {
    {"write_file", write_file, .state_size = sizeof(struct file_call), .release = release,
     .undoable = true, .may_open = true},
    {"read_file", read_file, check_read, .state_size = sizeof(struct file_call), .may_open = true},
    {NULL},
};
