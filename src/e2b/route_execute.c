#include "e2b/route_execute.h"

#include "base/member.h"
#include "e2b/cell_lines.h"
#include "e2b/contexts.h"
#include "e2b/fonts.h"
#include "e2b/refusals.h"
#include "e2b/wire.h"
#include "session/life.h"

#define LOST_TEXT "fumehood: a pause keeps only the default context's variables; these are lost\n"

struct cell {
    struct turn turn;
    struct e2b_sandbox *sandbox; /* which the turn holds */
    struct e2b_stream *stream;
    struct cell_lines *lines;
    struct request request;
    char *code; /* if it is not the request's own */
    struct job *job;
};

static void cell_end(struct cell *cell, int status, const char *detail)
{
    cell_lines_free(cell->lines);
    e2b_stream_end(cell->stream, status, detail);
    strlist_free(&cell->request.env);
    free(cell->code);
    context_end_turn(&cell->turn);
    free(cell);
}

static void on_failed(void *context, const struct err *err)
{
    struct cell *cell = context;
    struct err told = *err;
    int status = e2b_explain(cell->sandbox, &told);
    if (e2b_stream_is_open(cell->stream))
        cell_lines_fail(cell->lines, "SandboxError", told.text);
    cell_end(cell, status, told.text);
}

static void on_done(void *context, const struct outcome *outcome)
{
    struct cell *cell = context;
    const struct session *session = e2b_session(cell->sandbox, NULL);
    /* What is said of the policy in every result is for its operator. */
    cell_lines_end(cell->lines, outcome->result,
                   session ? &session_parts(session)->setup->layout.warnings
                           : &(struct strlist){0});
    if (member_is(outcome->result, "status", "ok"))
        e2b_keep_fonts(cell->sandbox, &cell->request);
    bool is_cut_short = !session && !member_is(outcome->result, "status", "ok");
    cell_end(cell, is_cut_short ? E2B_STATUS_GONE : 0, "the sandbox was not found");
}

static void on_output(void *context, enum stream stream, struct bytes data)
{
    const struct cell *cell = context;
    cell_lines_add_output(cell->lines, stream, data);
    if (e2b_stream_is_behind(cell->stream))
        job_pause_output(cell->job, true);
}

static void on_frame(void *context, const struct frame *frame)
{
    const struct cell *cell = context;
    if (!cell_lines_add_frame(cell->lines, frame))
        job_cancel(cell->job);
}

static void on_drained(void *context)
{
    const struct cell *cell = context;
    if (cell->job)
        job_pause_output(cell->job, false);
}

static void cancel(void *context)
{
    struct cell *cell = context;
    if (cell->job) {
        job_pause_output(cell->job, false);
        job_cancel(cell->job);
        return;
    }
    cell_lines_fail(cell->lines, "CancelledError", "the context was ended before the cell ran");
    cell_end(cell, 0, NULL);
}

/* A lasting shell has no variables of one command's own, so they are set in it. */
static void add_prefix(struct cell *cell, const char *prefix)
{
    struct request *request = &cell->request;
    AUTO_BUF code = buf_with_max(GIB);
    buf_add_text(&code, prefix ? prefix : "");
    for (size_t i = 0; i < request->env.count; i++) {
        AUTO_FREE char *word = e2b_shell_word(request->env.items[i]);
        buf_printf(&code, "export %s; ", word);
    }
    buf_add(&code, request->code.data, request->code.len);
    strlist_free(&request->env);
    request->code = bytes_of(cell->code = mem_strdup(buf_text(&code)));
}

static int submit(struct cell *cell, struct err *err)
{
    struct request *request = &cell->request;
    AUTO_FREE char *prefix = NULL;
    if (!(request->session = e2b_session(cell->sandbox, err)))
        return -ENOENT;
    request->policy = session_policy(request->session);
    int number = request_check(request, err);
    if (number < 0 || (number = context_direct(cell->turn.context, request, &prefix, err)) < 0)
        return number;
    if (request->shell && (prefix || request->env.count))
        add_prefix(cell, prefix);
    struct job_hooks hooks = {on_output, on_done, on_failed, cell, on_frame};
    int rc = tenant_submit(e2b_tenant(cell->sandbox), request, NULL, &hooks, &cell->job, err);
    return rc < 0 ? rc : number;
}

static void begin(void *context)
{
    struct cell *cell = context;
    struct err err;
    int number = submit(cell, &err);
    if (number < 0) {
        on_failed(cell, &err);
        return;
    }
    e2b_stream_send(cell->stream, json_pack("{ss si}", "type", "number_of_executions",
                                            "execution_count", number));
    if (context_take_loss(cell->turn.context))
        cell_lines_add_output(cell->lines, STREAM_STDERR, bytes_of(LOST_TEXT));
}

static struct context *read_request(struct api_call *call, struct request *request, struct err *err)
{
    const json_t *asked = api_body(call)->json;
    const char *code = NULL, *id = NULL, *language = NULL;
    if (e2b_read_text(asked, "code", &code, err) < 0 ||
        e2b_read_text(asked, "context_id", &id, err) < 0 ||
        e2b_read_text(asked, "language", &language, err) < 0 ||
        e2b_read_variables(asked, "env_vars", &request->env, err) < 0)
        return NULL;
    if (!code || (id && language)) {
        err_refuse(err, ERR_INVALID, "give code, and at most one of context_id and language");
        return NULL;
    }
    request->code = bytes_of(code);
    request->tags.trace_id = api_trace_id(call);
    return context_find(e2b_sandbox_for(call), id, language, err);
}

void e2b_route_execute(struct api_call *call)
{
    if (!e2b_session_for(call))
        return;
    struct request request = {.kind = REQUEST_RUN, .unlisted = true, .errors_apart = true};
    struct err err;
    struct context *context = read_request(call, &request, &err);
    if (!context) {
        strlist_free(&request.env);
        api_fail(call, &err);
        return;
    }
    struct cell *cell = mem_alloc(sizeof *cell);
    *cell = (struct cell){{begin, cancel, cell}, e2b_sandbox_for(call), .request = request};
    cell->stream =
        e2b_stream_new(call, E2B_LINES, (struct e2b_stream_hooks){on_drained, cancel, cell});
    cell->lines = cell_lines_new(api_site(call)->events, cell->stream);
    /* JavaScript's client has little patience until the head comes. */
    if (context_take_turn(context, &cell->turn))
        e2b_stream_open(cell->stream);
}
