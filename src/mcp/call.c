#include "mcp/call.h"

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
    void *state; /* its tool's */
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

static void take_turn(struct mcp_call *call);

static struct session *live_session(const struct mcp_call *call, const char *id)
{
    return id ? tenant_find_session(call->options.tenant, id, NULL) : NULL;
}

const struct mcp_call_options *mcp_call_options(const struct mcp_call *call)
{
    return &call->options;
}

void *mcp_call_state(const struct mcp_call *call)
{
    return call->state;
}

struct workers *mcp_call_workers(const struct mcp_call *call)
{
    return call->tools->workers;
}

const json_t *mcp_call_argument(const struct mcp_call *call, const char *name)
{
    return json_object_get(call->options.arguments, name);
}

bool mcp_call_flag(const struct mcp_call *call, const char *name)
{
    return json_is_true(json_object_get(call->options.arguments, name));
}

struct bytes mcp_call_bytes(const struct mcp_call *call, const char *name)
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

void mcp_call_finish(struct mcp_call *call, json_t *result)
{
    struct mcp_tools *tools = call->tools;
    const struct mcp_tool *tool = call->options.tool;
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
    if (tool->release)
        tool->release(call->state);
    free(call->state);
    free(call);
    if (held)
        pass_turn(tools, held);
}

void mcp_call_fail(struct mcp_call *call, const char *text)
{
    mcp_call_finish(call, mcp_content_failure(text));
}

/* `id` is NULL for a session that has been closed by its handle. */
static void fail_as_gone(struct mcp_call *call, const char *id)
{
    struct err why = {"there is no such session: it ended because it was closed"};
    if (id)
        tenant_find_session(call->options.tenant, id, &why);
    AUTO_FREE char *text =
        mem_printf("%s. Pass session \"" MCP_NEW_SESSION "\" to start another", why.text);
    mcp_call_fail(call, text);
}

static void on_undone(void *context, json_t *answer, const struct err *err)
{
    struct mcp_call *call = context;
    if (err) {
        mcp_call_fail(call, err->text);
        return;
    }
    replace(&call->session->undo_mark, NULL);
    err_set(&call->session->why_no_undo, 0, "the last call is undone already, and only one can be");
    json_t *warnings = json_object_get(answer, "warnings"), *warning;
    AUTO_BUF text = buf_with_max(MIB);
    buf_add_text(&text, "undone");
    for (size_t i = 0; (warning = json_array_get(warnings, i)); i++)
        buf_printf(&text, "%s%s", i ? "; " : " only in part: ", json_string_value(warning));
    mcp_call_finish(call, mcp_content_text(text.data, json_pack("{sO*}", "warnings", warnings)));
}

void mcp_call_undo(struct mcp_call *call, struct session *session)
{
    const struct mcp_session *known = call->session;
    struct err err = known->why_no_undo;
    if (!known->undo_mark ||
        session_rollback(session, known->undo_mark,
                         (struct session_reply){on_undone, call, call->options.trace_id}, &err) < 0)
        mcp_call_fail(call, err.text[0] ? err.text : "there is nothing to undo");
}

static void on_opened(void *context, json_t *answer, const struct err *err)
{
    struct mcp_call *call = context;
    struct mcp_session *known = call->session;
    if (err) {
        mcp_call_fail(call, err->text);
        return;
    }
    replace(&known->id, json_string_value(json_object_get(answer, "session_id")));
    if (!call->opened_session) {
        mcp_call_finish(call, mcp_content_text("the session is reset", json_object()));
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
                                      .tags.trace_id = call->options.trace_id,
                                      .id_prefix = call->options.session_prefix};
    if (tenant_open_session(call->options.tenant, options, (struct session_reply){on_opened, call},
                            &err) < 0)
        mcp_call_fail(call, err.text);
}

void mcp_call_reset(struct mcp_call *call, struct session *session)
{
    struct mcp_session *known = call->session;
    session_close(session);
    replace(&known->id, NULL);
    replace(&known->undo_mark, NULL);
    known->why_no_undo.text[0] = '\0';
    if (mcp_call_flag(call, "close"))
        mcp_call_finish(call, mcp_content_text("the session is closed", json_object()));
    else
        open_session(call);
}

struct session *mcp_call_session(struct mcp_call *call)
{
    struct session *session = live_session(call, call->session->id);
    if (session && !call->cancelled)
        return session;
    AUTO_FREE char *id = session ? NULL : mem_take(&call->session->id);
    if (session)
        mcp_call_fail(call, "cancelled");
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
    struct session *session = mcp_call_session(call);
    if (session)
        call->options.tool->perform(call, session);
}

static void begin_work(struct mcp_call *call)
{
    struct session *session = mcp_call_session(call);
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

static void on_resumed(void *context, json_t *answer, const struct err *err)
{
    (void)answer;
    struct mcp_call *call = context;
    if (err && err->kind != ERR_NOT_FOUND)
        mcp_call_fail(call, err->text);
    else
        begin_work(call);
}

static void take_turn(struct mcp_call *call)
{
    const char *id = call->session->id;
    struct paused_request resume = {PAUSED_RESUME, id, {.id_prefix = call->options.session_prefix}};
    struct err err;
    call->session->holder = call;
    if (!id || live_session(call, id))
        begin_work(call);
    else if (tenant_session_call(call->options.tenant, resume,
                                 (struct session_reply){on_resumed, call}, &err) < 0)
        mcp_call_fail(call, err.text);
}

/* One that is paused has not. */
static bool has_ended(const struct mcp_call *call, const char *id)
{
    struct err why;
    return !id ||
           (!tenant_find_session(call->options.tenant, id, &why) && why.kind == ERR_NOT_FOUND);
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
        if (!known->holder && has_ended(call, known->id))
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
    /* The tenant may have opened it by the HTTP API, or it may have been paused before a restart.
     */
    if (!call->session && (call->opened_session || text_same(id, handle)))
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
    call->state = tool->state_size ? mem_alloc(tool->state_size) : NULL;
    const char *handle = mcp_argument(call->options.arguments, "session");
    struct err err;
    if (mcp_schema_check(tools->schemas, tool->name, call->options.arguments, &err) < 0 ||
        (tool->check && tool->check(call, &err) < 0))
        mcp_call_fail(call, err.text);
    else if (handle || !tool->session_optional)
        join_session(call, handle ? handle : "");
    else
        tool->perform(call, NULL);
}

/* Other work on a session is brief, and looks at `cancelled` when it is done. */
void mcp_call_cancel(struct mcp_call *call)
{
    call->cancelled = true;
    if (call->session && call->session->holder != call)
        mcp_call_fail(call, "cancelled");
    else if (call->options.tool->cancel)
        call->options.tool->cancel(call);
}
