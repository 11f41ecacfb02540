#include "mcp/tools_changes.h"

#include "base/member.h"
#include "base/text.h"
#include "mcp/content.h"
#include "mcp/schema.h"

#include <string.h>

#define NOTE_ROOM 256

struct diff_call {
    char *id;
    struct strlist paths;
    json_t *answer, *result;
};

static void release(void *state)
{
    struct diff_call *diff = state;
    free(diff->id);
    strlist_free(&diff->paths);
}

static void add_report(struct buf *text, const json_t *answer)
{
    const json_t *changes = json_object_get(answer, "changes"),
                 *warnings = json_object_get(answer, "warnings");
    buf_printf(text, "%zu changed; only the user can apply changes\n", json_array_size(changes));
    for (size_t i = 0; i < json_array_size(warnings); i++)
        buf_printf(text, "%s\n", json_string_value(json_array_get(warnings, i)));
    for (size_t i = 0; i < json_array_size(changes); i++) {
        const json_t *change = json_array_get(changes, i);
        buf_printf(text, "%s %s%s\n", member_text(change, "kind"), member_text(change, "path"),
                   json_is_true(json_object_get(change, "conflict"))
                       ? " (the user has changed it too)"
                       : "");
    }
    codec_add_unbase64(text, bytes_of(member_text(answer, "diff_base64")));
}

static void word(void *context)
{
    struct mcp_call *call = context;
    struct diff_call *diff = mcp_call_state(call);
    AUTO_BUF text = buf_with_max(GIB);
    add_report(&text, diff->answer);
    json_decref(diff->answer);
    uint64_t offset = (uint64_t)json_integer_value(mcp_call_argument(call, "offset"));
    size_t start = offset < text.len ? offset : text.len, len = text.len - start;
    size_t room = mcp_call_options(call)->max_output_bytes - NOTE_ROOM;
    if (len > room)
        len = room - text_partial_tail(text.data + start, room);
    json_t *page = codec_json_text((struct bytes){text.data + start, len});
    json_t *structured = json_pack("{ss so}", "change_set", diff->id, "diff", page);
    diff->result = mcp_content_text(len ? json_string_value(page) : "[no content]", structured);
    if (start + len == text.len)
        return;
    AUTO_FREE char *note =
        mem_printf("there are %zu bytes; read on from offset %zu", text.len, start + len);
    json_object_set_new(structured, "next_offset",
                        json_integer((json_int_t)start + (json_int_t)len));
    mcp_content_add_note(diff->result, note);
}

static void on_worded(void *call)
{
    mcp_call_finish(call, ((struct diff_call *)mcp_call_state(call))->result);
}

static void on_diff(void *context, json_t *answer, const struct err *err)
{
    struct mcp_call *call = context;
    if (err) {
        mcp_call_fail(call, err->text);
        return;
    }
    ((struct diff_call *)mcp_call_state(call))->answer = json_incref(answer);
    workers_add(mcp_call_workers(call), (struct chore){word, on_worded, call});
}

static int check_diff(const struct mcp_call *call, struct err *err)
{
    const json_t *arguments = mcp_call_options(call)->arguments;
    if (!mcp_argument(arguments, "session") == !mcp_argument(arguments, "change_set"))
        return err_set(err, -EINVAL, "give either `session` or `change_set`");
    if (json_integer_value(mcp_call_argument(call, "offset")) < 0)
        return err_set(err, -EINVAL, "`offset` can't be negative");
    return 0;
}

static void show_diff(struct mcp_call *call, struct session *session)
{
    const struct mcp_call_options *options = mcp_call_options(call);
    struct diff_call *diff = mcp_call_state(call);
    json_auto_t *description = session ? session_describe(session) : NULL;
    diff->id = mem_strdup(member_text(session ? description : options->arguments, "change_set"));
    const char *path = mcp_argument(options->arguments, "path");
    if (path)
        strlist_add(&diff->paths, path);
    struct change_request request = {
        {CHANGES_DIFF, .id = diff->id, .paths = path ? &diff->paths : NULL}, options->policy};
    struct err err;
    if (!diff->id)
        mcp_call_fail(call, "this session's folder is not under review, so it has no diff");
    else if (tenant_changes(options->tenant, request, (struct session_reply){on_diff, call}, &err) <
             0)
        mcp_call_fail(call, err.text);
}

const struct mcp_tool mcp_change_tools[] = {
    {"diff", show_diff, check_diff, .state_size = sizeof(struct diff_call), .release = release,
     .session_optional = true},
    {NULL},
};
