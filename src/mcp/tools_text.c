#include "mcp/tools_text.h"

#include "base/fd.h"
#include "mcp/content.h"
#include "mcp/schema.h"
#include "session/files.h"
#include "session/search.h"
#include "session/upload.h"

#include <string.h>

#define EDIT_MAX (16 * MIB)
#define LINES_NAMED 10

struct edit {
    const char *path;
    struct bytes old_text, new_text;
    bool replace_all;
    int fd;

    struct buf edited;
    size_t count;
    struct buf lines; /* where the first few are */
    int rc;
    struct err err;
};

static const char *find(struct bytes text, const char *from, struct bytes wanted)
{
    return memmem(from, text.len - (size_t)(from - text.data), wanted.data, wanted.len);
}

static bool has_crlf_only(struct bytes text)
{
    for (size_t i = 0; i < text.len; i++)
        if (text.data[i] == '\n' && (!i || text.data[i - 1] != '\r'))
            return false;
    return bytes_contain(text, "\r\n");
}

/* A model writes line ends as \n, whatever the file has. */
static struct buf with_line_ends(struct bytes text, bool crlf)
{
    struct buf out = buf_with_max(2 * text.len);
    for (size_t i = 0; i < text.len; i++) {
        if (crlf && text.data[i] == '\n' && (!i || text.data[i - 1] != '\r'))
            buf_add(&out, "\r", 1);
        buf_add(&out, &text.data[i], 1);
    }
    return out;
}

static void note_place(struct edit *edit, struct bytes content, const char *found)
{
    if (++edit->count > LINES_NAMED)
        return;
    size_t line = 1;
    for (const char *at = content.data; at < found; at++)
        line += *at == '\n';
    buf_printf(&edit->lines, "%s%zu", edit->count > 1 ? ", " : "", line);
}

static void replace_each(struct edit *edit, struct bytes content, struct bytes old,
                         struct bytes new)
{
    const char *from = content.data;
    for (const char *found; (found = find(content, from, old)); from = found + old.len) {
        note_place(edit, content, found);
        buf_add(&edit->edited, from, (size_t)(found - from));
        buf_add(&edit->edited, new.data, new.len);
    }
    buf_add(&edit->edited, from, content.len - (size_t)(from - content.data));
    /* One that overlaps the first makes it no less ambiguous. */
    const char *again =
        edit->count == 1 && !edit->replace_all ? find(content, from - old.len + 1, old) : NULL;
    if (again)
        note_place(edit, content, again);
    if (edit->count > LINES_NAMED)
        buf_add_text(&edit->lines, ", ...");
}

static int judge(const struct edit *edit, struct err *err)
{
    if (!edit->count)
        return err_set(err, -ENOENT,
                       "`old_text` is not in %.200s. It must match exactly, spaces included: read "
                       "the file again",
                       edit->path);
    if (edit->count > 1 && !edit->replace_all)
        return err_set(err, -EINVAL,
                       "`old_text` is in %.200s %zu times, at lines %s. Give more of the text "
                       "around it, or set `replace_all`",
                       edit->path, edit->count, edit->lines.data);
    return edit->edited.overflowed ? err_set(err, -EFBIG, "the file would grow past 32MiB") : 0;
}

static void make_edit(void *context)
{
    struct edit *edit = mcp_call_state(context);
    AUTO_BUF content = buf_with_max(EDIT_MAX);
    edit->rc = fd_read_all(edit->fd, &content);
    fd_close(&edit->fd);
    if (edit->rc < 0) {
        err_set(&edit->err, edit->rc, "%.200s: %s", edit->path,
                edit->rc == -EMSGSIZE ? "larger than what can be edited, 16MiB"
                                      : strerror(-edit->rc));
        return;
    }
    bool crlf = has_crlf_only(buf_bytes(&content));
    AUTO_BUF old = with_line_ends(edit->old_text, crlf);
    AUTO_BUF new = with_line_ends(edit->new_text, crlf);
    replace_each(edit, buf_bytes(&content), buf_bytes(&old), buf_bytes(&new));
    edit->rc = judge(edit, &edit->err);
}

static void on_stored(void *context, json_t *answer, const struct err *err)
{
    (void)answer;
    const struct edit *edit = mcp_call_state(context);
    AUTO_FREE char *text = mem_printf("edited %s at line%s %s", edit->path,
                                      edit->count > 1 ? "s" : "", edit->lines.data);
    if (err)
        mcp_call_fail(context, err->text);
    else
        mcp_call_finish(context,
                        mcp_content_text(text, json_pack("{ss sI}", "path", edit->path, "replaced",
                                                         (json_int_t)edit->count)));
}

static void on_edited(void *context)
{
    struct edit *edit = mcp_call_state(context);
    struct session *session = mcp_call_session(context);
    if (session && (edit->rc < 0 ||
                    session_write_file(session, edit->path, buf_bytes(&edit->edited),
                                       (struct session_reply){on_stored, context,
                                                              mcp_call_options(context)->trace_id},
                                       &edit->err) < 0))
        mcp_call_fail(context, edit->err.text);
}

static void edit_file(struct mcp_call *call, struct session *session)
{
    struct edit *edit = mcp_call_state(call);
    *edit = (struct edit){mcp_call_bytes(call, "path").data,    mcp_call_bytes(call, "old_text"),
                          mcp_call_bytes(call, "new_text"),     mcp_call_flag(call, "replace_all"),
                          .edited = buf_with_max(2 * EDIT_MAX), .lines = buf_with_max(KIB)};
    uint64_t size;
    if ((edit->fd = session_open_file(session, edit->path, &size, &edit->err)) < 0)
        mcp_call_fail(call, edit->err.text);
    else
        workers_add(mcp_call_workers(call), (struct chore){make_edit, on_edited, call});
}

static int check_edit(const struct mcp_call *call, struct err *err)
{
    struct bytes old = mcp_call_bytes(call, "old_text");
    if (!old.len)
        return err_set(err, -EINVAL, "`old_text` is empty; write_file makes a new file");
    if (bytes_equal(mcp_call_bytes(call, "new_text"), old.data))
        return err_set(err, -EINVAL, "`old_text` and `new_text` are the same");
    return 0;
}

static void release_edit(void *state)
{
    struct edit *edit = state;
    buf_free(&edit->edited);
    buf_free(&edit->lines);
}

static void on_searched(void *context, json_t *found, const struct err *err)
{
    if (err)
        mcp_call_fail(context, err->text);
    else
        mcp_call_finish(context, mcp_content_matches(found));
}

static void search_files(struct mcp_call *call, struct session *session)
{
    const struct mcp_call_options *options = mcp_call_options(call);
    struct search *search = mcp_call_state(call);
    *search = (struct search){
        mcp_call_bytes(call, "text").data, mcp_argument(options->arguments, "glob"),
        mcp_call_flag(call, "ignore_case"), options->max_output_bytes - MCP_LABELS_ROOM};
    struct err err;
    if (session_search(session, mcp_argument(options->arguments, "path"), search,
                       (struct session_reply){on_searched, call}, &err) < 0)
        mcp_call_fail(call, err.text);
}

const struct mcp_tool mcp_text_tools[] = {
    {"edit_file", edit_file, check_edit, .state_size = sizeof(struct edit), .release = release_edit,
     .undoable = true, .may_open = true},
    {"search_files", search_files, .state_size = sizeof(struct search), .may_open = true},
    {NULL},
};
