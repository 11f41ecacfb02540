#include "mcp/tools.h"

#include "base/fd.h"
#include "base/text.h"
#include "mcp/content.h"
#include "mcp/schema.h"

#include <string.h>
#include <sys/queue.h>

struct mcp_tools {
    struct workers *workers;
    json_t *schemas;
    TAILQ_HEAD(, mcp_call) calls; /* oldest first */
    LIST_HEAD(, mcp_session) sessions;
};

struct mcp_call {
    TAILQ_ENTRY(mcp_call) link;
    struct mcp_tools *tools;
    struct mcp_call_options options;
    struct mcp_session *session;
    bool opened_session;
    bool cancelled;
    struct job *job;
    struct buf decoded; /* a file that is being written */
    bool is_base64;
    struct err not_a_file; /* why a path is being listed instead */
};

/* A handle outlives resets, each of which puts a new session behind it. */
struct mcp_session {
    LIST_ENTRY(mcp_session) link;
    struct tenant *tenant;
    char *handle;
    char *id;
    char *undo_mark;
    struct err why_no_undo;
    struct mcp_call *holder;
};

struct mcp_tool {
    const char *name;
    void (*perform)(struct mcp_call *call, struct session *session);
    int (*check)(const struct mcp_call *call, struct err *err);
    bool undoable;
    bool may_open;
};

static void take_turn(struct mcp_call *call);
static struct session *session_or_fail(struct mcp_call *call);

static struct session *live_session(const struct mcp_call *call, const char *id)
{
    return id ? tenant_find_session(call->options.tenant, id, NULL) : NULL;
}

static bool flag(const struct mcp_call *call, const char *name)
{
    return json_is_true(json_object_get(call->options.arguments, name));
}

static struct bytes data_argument(const struct mcp_call *call, const char *name)
{
    const json_t *value = json_object_get(call->options.arguments, name);
    return (struct bytes){json_string_value(value), json_string_length(value)};
}

static void replace(char **text, const char *value)
{
    free(*text);
    *text = mem_strdup(value);
}

static void forget(struct mcp_session *known)
{
    LIST_REMOVE(known, link);
    free(known->handle);
    free(known->id);
    free(known->undo_mark);
    free(known);
}

struct mcp_tools *mcp_tools_new(struct workers *workers)
{
    struct mcp_tools *tools = mem_alloc(sizeof *tools);
    tools->workers = workers;
    tools->schemas = mcp_schema_load();
    TAILQ_INIT(&tools->calls);
    return tools;
}

void mcp_tools_free(struct mcp_tools *tools)
{
    while (!LIST_EMPTY(&tools->sessions))
        forget(LIST_FIRST(&tools->sessions));
    json_decref(tools->schemas);
    free(tools);
}

json_t *mcp_tools_describe(const struct mcp_tools *tools, const struct policy *policy)
{
    return mcp_schema_describe(tools->schemas, policy);
}

static void pass_turn(struct mcp_tools *tools, struct mcp_session *known)
{
    struct mcp_call *next = TAILQ_FIRST(&tools->calls);
    while (next && next->session != known)
        next = TAILQ_NEXT(next, link);
    known->holder = NULL;
    if (next)
        take_turn(next);
    else if (!known->id)
        forget(known);
}

static void add_session(struct mcp_call *call, json_t *result)
{
    const char *handle = call->session->handle;
    json_object_set_new(json_object_get(result, "structuredContent"), "session",
                        codec_json_string(handle));
    AUTO_FREE char *note = mem_printf("session: %s", handle);
    if (call->opened_session)
        mcp_content_add_note(result, note);
}

static void finish(struct mcp_call *call, json_t *result)
{
    struct mcp_tools *tools = call->tools;
    struct mcp_session *held =
        call->session && call->session->holder == call ? call->session : NULL;
    if (held && call->opened_session && call->cancelled) {
        struct session *unheard_of = live_session(call, held->id);
        if (unheard_of)
            session_close(unheard_of);
        replace(&held->id, NULL);
    }
    if (held && held->id)
        add_session(call, result);
    TAILQ_REMOVE(&tools->calls, call, link);
    call->options.done(call->options.context, result);
    buf_free(&call->decoded);
    free(call);
    if (held)
        pass_turn(tools, held);
}

static void fail(struct mcp_call *call, const char *text)
{
    finish(call, mcp_content_failure(text));
}

/* `id` is NULL for a session that has been closed by its handle. */
static void fail_as_gone(struct mcp_call *call, const char *id)
{
    struct err why = {"there is no such session: it ended because it was closed"};
    if (id)
        tenant_find_session(call->options.tenant, id, &why);
    AUTO_FREE char *text =
        mem_printf("%s. Pass session \"" MCP_NEW_SESSION "\" to start another", why.text);
    fail(call, text);
}

static void on_run_done(void *context, const struct outcome *outcome)
{
    struct mcp_call *call = context;
    finish(call, mcp_content_run(outcome->result, call->options.max_output_bytes));
}

static void on_run_failed(void *context, const struct err *err)
{
    fail(context, err->text);
}

static double timeout_ms(const struct mcp_call *call)
{
    return json_number_value(json_object_get(call->options.arguments, "timeout")) * 1000;
}

static int check_run(const struct mcp_call *call, struct err *err)
{
    uint64_t most = call->options.policy->limits.timeout_ms;
    char amount[TEXT_AMOUNT_SIZE];
    if (json_is_number(json_object_get(call->options.arguments, "timeout")) &&
        (timeout_ms(call) < 1 || timeout_ms(call) > INT32_MAX))
        return err_set(err, -EINVAL, "`timeout` must be from 0.001 seconds to the time limit");
    if (timeout_ms(call) > (double)most)
        return err_set(err, -EPERM, "`timeout` can't be more than the operator's limit of %s",
                       text_duration(amount, most));
    if (flag(call, "atomic") && !mcp_argument(call->options.arguments, "session"))
        return err_set(err, -EINVAL, "`atomic` needs a `session`");
    return 0;
}

static void run_code(struct mcp_call *call, struct session *session)
{
    struct policy *policy = session ? session_policy(session) : call->options.policy;
    uint64_t timeout = (uint64_t)timeout_ms(call);
    struct request request = {
        .kind = REQUEST_RUN,
        .policy = policy,
        .agent_id = call->options.agent_id,
        /* A session keeps the policy that it began with, which may be the tighter. */
        .timeout_ms = timeout < policy->limits.timeout_ms ? timeout : 0,
        .language = mcp_argument(call->options.arguments, "language"),
        .code = data_argument(call, "code"),
        .session = session,
        .atomic = flag(call, "atomic"),
    };
    struct job_hooks hooks = {NULL, on_run_done, on_run_failed, call};
    struct err err;
    if (tenant_submit(call->options.tenant, &request, NULL, &hooks, &call->job, &err) < 0)
        fail(call, err.text);
}

static struct bytes content_of(const struct mcp_call *call)
{
    return flag(call, "base64") ? buf_bytes(&call->decoded) : data_argument(call, "content");
}

static void on_written(void *context, json_t *answer, const struct err *err)
{
    (void)answer;
    struct mcp_call *call = context;
    const char *path = json_string_value(json_object_get(call->options.arguments, "path"));
    size_t len = content_of(call).len;
    AUTO_FREE char *text = mem_printf("wrote %zu bytes to %s", len, path);
    if (err)
        fail(call, err->text);
    else
        finish(call,
               mcp_content_text(text, json_pack("{ss sI}", "path", path, "size", (json_int_t)len)));
}

static void store_content(struct mcp_call *call, struct session *session)
{
    const char *path = json_string_value(json_object_get(call->options.arguments, "path"));
    struct err err;
    if (session_write_file(session, path, content_of(call),
                           (struct session_reply){on_written, call}, &err) < 0)
        fail(call, err.text);
}

static void decode_content(void *context)
{
    struct mcp_call *call = context;
    struct bytes given = data_argument(call, "content");
    call->decoded = buf_with_max(given.len);
    call->is_base64 = codec_add_unbase64(&call->decoded, given) == 0;
}

static void on_decoded(void *context)
{
    struct mcp_call *call = context;
    struct session *session = session_or_fail(call);
    if (session && !call->is_base64)
        fail(call, "`content` is not base64");
    else if (session)
        store_content(call, session);
}

static void write_file(struct mcp_call *call, struct session *session)
{
    if (flag(call, "base64"))
        workers_add(call->tools->workers, (struct chore){decode_content, on_decoded, call});
    else
        store_content(call, session);
}

static json_int_t offset_of(const struct mcp_call *call)
{
    return json_integer_value(json_object_get(call->options.arguments, "offset"));
}

static int check_read(const struct mcp_call *call, struct err *err)
{
    return offset_of(call) < 0 ? err_set(err, -EINVAL, "`offset` can't be negative") : 0;
}

static void on_listed(void *context, json_t *listing, const struct err *err)
{
    struct mcp_call *call = context;
    if (err)
        fail(call, call->not_a_file.text);
    else
        finish(call, mcp_content_listing(listing, call->options.max_output_bytes));
}

static void read_file(struct mcp_call *call, struct session *session)
{
    const char *path = json_string_value(json_object_get(call->options.arguments, "path"));
    uint64_t size;
    struct err not_a_folder;
    AUTO_FD fd = session_open_file(session, path, &size, &call->not_a_file);
    if (fd >= 0)
        finish(call, mcp_content_file(fd, path, size, (uint64_t)offset_of(call),
                                      call->options.max_output_bytes));
    else if (call->not_a_file.kind != ERR_INVALID ||
             session_list_files(session, strcmp(path, ".") == 0 ? NULL : path,
                                (struct session_reply){on_listed, call}, &not_a_folder) < 0)
        fail(call, call->not_a_file.text);
}

static void on_undone(void *context, json_t *answer, const struct err *err)
{
    struct mcp_call *call = context;
    if (err) {
        fail(call, err->text);
        return;
    }
    replace(&call->session->undo_mark, NULL);
    err_set(&call->session->why_no_undo, 0, "the last call is undone already, and only one can be");
    json_t *warnings = json_object_get(answer, "warnings"), *warning;
    AUTO_BUF text = buf_with_max(MIB);
    buf_add_text(&text, "undone");
    for (size_t i = 0; (warning = json_array_get(warnings, i)); i++)
        buf_printf(&text, "%s%s", i ? "; " : " only in part: ", json_string_value(warning));
    finish(call, mcp_content_text(text.data, json_pack("{sO*}", "warnings", warnings)));
}

static void undo(struct mcp_call *call, struct session *session)
{
    const struct mcp_session *known = call->session;
    struct err err = known->why_no_undo;
    if (!known->undo_mark || session_rollback(session, known->undo_mark,
                                              (struct session_reply){on_undone, call}, &err) < 0)
        fail(call, err.text[0] ? err.text : "there is nothing to undo");
}

static void on_opened(void *context, json_t *answer, const struct err *err)
{
    struct mcp_call *call = context;
    struct mcp_session *known = call->session;
    if (err) {
        fail(call, err->text);
        return;
    }
    replace(&known->id, json_string_value(json_object_get(answer, "session_id")));
    if (!call->opened_session) {
        finish(call, mcp_content_text("the session is reset", json_object()));
        return;
    }
    replace(&known->handle, known->id);
    take_turn(call);
}

static void open_session(struct mcp_call *call)
{
    struct err err;
    call->session->holder = call;
    struct session_options options = {.policy = tenant_policy(call->options.tenant),
                                      .agent_id = call->options.agent_id,
                                      .id_prefix = call->options.session_prefix};
    if (tenant_open_session(call->options.tenant, options, (struct session_reply){on_opened, call},
                            &err) < 0)
        fail(call, err.text);
}

static void reset(struct mcp_call *call, struct session *session)
{
    struct mcp_session *known = call->session;
    session_close(session);
    replace(&known->id, NULL);
    replace(&known->undo_mark, NULL);
    known->why_no_undo.text[0] = '\0';
    if (flag(call, "close"))
        finish(call, mcp_content_text("the session is closed", json_object()));
    else
        open_session(call);
}

static const struct mcp_tool table[] = {
    {"run_code", run_code, check_run, .undoable = true, .may_open = true},
    {"write_file", write_file, .undoable = true, .may_open = true},
    {"read_file", read_file, check_read, .may_open = true},
    {"undo", undo},
    {"reset", reset},
};

const struct mcp_tool *mcp_tool_find(const char *name)
{
    for (size_t i = 0; name && i < COUNT_OF(table); i++)
        if (strcmp(table[i].name, name) == 0)
            return &table[i];
    return NULL;
}

/* The session of a call whose turn it is, or NULL once that call has been failed. */
static struct session *session_or_fail(struct mcp_call *call)
{
    struct session *session = live_session(call, call->session->id);
    if (session && !call->cancelled)
        return session;
    AUTO_FREE char *id = session ? NULL : mem_take(&call->session->id);
    if (session)
        fail(call, "cancelled");
    else
        fail_as_gone(call, id);
    return NULL;
}

/* A step goes ahead even where the limits leave no room for a way back. */
static void on_marked(void *context, json_t *answer, const struct err *err)
{
    struct mcp_call *call = context;
    struct mcp_session *known = call->session;
    replace(&known->undo_mark, err ? NULL : json_string_value(json_object_get(answer, "mark")));
    if (err)
        err_set(&known->why_no_undo, 0, "the last call can't be undone: %s", err->text);
    struct session *session = session_or_fail(call);
    if (session)
        call->options.tool->perform(call, session);
}

static void take_turn(struct mcp_call *call)
{
    call->session->holder = call;
    struct session *session = session_or_fail(call);
    if (!session)
        return;
    if (!call->options.tool->undoable) {
        call->options.tool->perform(call, session);
        return;
    }
    struct err err;
    session_drop_mark(session, call->session->undo_mark);
    int rc = session_checkpoint(session, (struct session_reply){on_marked, call}, &err);
    if (rc < 0)
        on_marked(call, NULL, &err);
}

static const char *id_behind(const struct mcp_call *call, const char *handle)
{
    const struct mcp_session *known;
    LIST_FOREACH(known, &call->tools->sessions, link)
    if (known->tenant == call->options.tenant && text_same(known->handle, handle))
        return known->id;
    return handle;
}

/* Drops what we know of the tenant's expired sessions on the way. */
static struct mcp_session *find_handle(const struct mcp_call *call, const char *handle)
{
    struct mcp_session *found = NULL;
    for (struct mcp_session *known = LIST_FIRST(&call->tools->sessions), *next; known;
         known = next) {
        next = LIST_NEXT(known, link);
        if (known->tenant != call->options.tenant)
            continue;
        if (!known->holder && !live_session(call, known->id))
            forget(known);
        else if (known->handle && strcmp(known->handle, handle) == 0)
            found = known;
    }
    return found;
}

/* `id` is NULL for a session that is yet to be opened. */
static struct mcp_session *add_handle(const struct mcp_call *call, const char *id)
{
    struct mcp_session *known = mem_alloc(sizeof *known);
    known->tenant = call->options.tenant;
    known->handle = mem_strdup(id);
    known->id = mem_strdup(id);
    LIST_INSERT_HEAD(&call->tools->sessions, known, link);
    return known;
}

static void join_session(struct mcp_call *call, const char *handle)
{
    AUTO_FREE char *id = mem_strdup(id_behind(call, handle));
    call->session = find_handle(call, handle);
    call->opened_session = call->options.tool->may_open && strcmp(handle, MCP_NEW_SESSION) == 0;
    /* The tenant may have opened it by the HTTP API. */
    if (!call->session && (call->opened_session || live_session(call, handle)))
        call->session = add_handle(call, call->opened_session ? NULL : handle);

    if (!call->session)
        fail_as_gone(call, id);
    else if (call->opened_session)
        open_session(call);
    else if (!call->session->holder)
        take_turn(call);
}

void mcp_call_start(struct mcp_tools *tools, const struct mcp_call_options *options,
                    struct mcp_call **out)
{
    struct mcp_call *call = *out = mem_alloc(sizeof *call);
    *call = (struct mcp_call){.tools = tools, .options = *options};
    TAILQ_INSERT_TAIL(&tools->calls, call, link);
    const struct mcp_tool *tool = call->options.tool;
    const char *handle = mcp_argument(call->options.arguments, "session");
    struct err err;
    if (mcp_schema_check(tools->schemas, tool->name, call->options.arguments, &err) < 0 ||
        (tool->check && tool->check(call, &err) < 0))
        fail(call, err.text);
    else if (handle || tool->perform != run_code)
        join_session(call, handle ? handle : "");
    else
        run_code(call, NULL);
}

/* Other work on a session is brief, and looks at `cancelled` when it is done. */
void mcp_call_cancel(struct mcp_call *call)
{
    call->cancelled = true;
    if (call->job)
        job_cancel(call->job);
    else if (call->session && call->session->holder != call)
        fail(call, "cancelled");
}
