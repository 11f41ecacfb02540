/* Each tool but the listing does its work, and then reports what the process has printed since the
 * last report, and how it stands. */
#include "mcp/tools_processes.h"

#include "base/member.h"
#include "mcp/content.h"
#include "mcp/schema.h"

#include <signal.h>

/* How long a tool waits for output, unless it is told. */
#define USUAL_WAIT_MS 1000
/* For a process to end on SIGTERM, and then on SIGKILL. */
#define STOP_MS 3000
/* What is printed in one go, as by a program that fails at its start, belongs in one report. */
#define SETTLE_MS 50

struct watching {
    char *id;
    struct process_call *asked; /* while a reply is owed */
    bool killed;
    json_t *output;
};

typedef void reply_hook(void *context, json_t *answer, const struct err *err);

static const char *argument(const struct mcp_call *call, const char *name)
{
    return mcp_argument(mcp_call_options(call)->arguments, name);
}

static double wait_ms(const struct mcp_call *call)
{
    const json_t *seconds = mcp_call_argument(call, "wait");
    return json_is_number(seconds) ? json_number_value(seconds) * 1000 : USUAL_WAIT_MS;
}

static int check_wait(const struct mcp_call *call, struct err *err)
{
    if (wait_ms(call) >= 0 && wait_ms(call) <= PROCESS_PATIENCE_MAX_MS)
        return 0;
    return err_refuse(err, ERR_INVALID, "`wait` must be from 0 to %d seconds",
                      PROCESS_PATIENCE_MAX_MS / 1000);
}

static const char *process_id(const struct mcp_call *call)
{
    const struct watching *watching = mcp_call_state(call);
    const char *id = watching->id ? watching->id : argument(call, "process");
    return id ? id : "";
}

static void ask(struct mcp_call *call, struct process_question question, reply_hook *answered)
{
    struct watching *watching = mcp_call_state(call);
    const struct session *session = mcp_call_session(call);
    question.offsets[STREAM_STDOUT] = question.offsets[STREAM_STDERR] = PROCESS_UNREAD;
    struct err err;
    if (session &&
        processes_ask(session_processes(session), process_id(call), &question,
                      (struct session_reply){answered, call}, &watching->asked, &err) < 0)
        mcp_call_fail(call, err.text);
}

/* False once the call has been failed. */
static bool take_reply(struct mcp_call *call, const struct err *err)
{
    struct watching *watching = mcp_call_state(call);
    watching->asked = NULL;
    if (err)
        mcp_call_fail(call, err->text);
    return !err;
}

static void report(struct mcp_call *call, const json_t *result)
{
    const struct watching *watching = mcp_call_state(call);
    mcp_call_finish(call, mcp_content_process(process_id(call), watching->output, result,
                                              mcp_call_options(call)->max_output_bytes));
}

static void on_result(void *context, json_t *answer, const struct err *err)
{
    if (take_reply(context, err))
        report(context, json_object_get(answer, "result"));
}

static void on_output(void *context, json_t *answer, const struct err *err)
{
    struct watching *watching = mcp_call_state(context);
    if (!take_reply(context, err))
        return;
    watching->output = json_incref(answer);
    if (json_is_true(json_object_get(answer, "running")))
        report(context, NULL);
    else
        ask(context, (struct process_question){PROCESS_WAIT}, on_result);
}

static void on_settled(void *context, json_t *answer, const struct err *err)
{
    (void)answer;
    if (take_reply(context, err))
        ask(context, (struct process_question){PROCESS_READ}, on_output);
}

static void on_news(void *context, json_t *answer, const struct err *err)
{
    (void)answer;
    if (take_reply(context, err))
        ask(context, (struct process_question){PROCESS_WAIT, SETTLE_MS}, on_settled);
}

static void read_process(struct mcp_call *call, struct session *session)
{
    (void)session;
    ask(call, (struct process_question){PROCESS_READ, (uint64_t)wait_ms(call), .only_looks = true},
        on_news);
}

static void on_started(void *context, json_t *answer, const struct err *err)
{
    struct watching *watching = mcp_call_state(context);
    if (!take_reply(context, err))
        return;
    watching->id = mem_strdup(member_text(answer, "process_id"));
    read_process(context, NULL);
}

static void start_process(struct mcp_call *call, struct session *session)
{
    struct request request = {
        .agent_id = mcp_call_options(call)->agent_id,
        .tags.trace_id = mcp_call_options(call)->trace_id,
        .language = "bash",
        .code = mcp_call_bytes(call, "command"),
        .session = session,
        .cwd = argument(call, "cwd"),
    };
    struct pty_size size =
        mcp_call_flag(call, "tty") ? (struct pty_size){120, 40} : (struct pty_size){0};
    struct err err;
    if (tenant_start_process(mcp_call_options(call)->tenant, &request, size,
                             (struct session_reply){on_started, call}, &err) < 0)
        mcp_call_fail(call, err.text);
}

static void on_written(void *context, json_t *answer, const struct err *err)
{
    (void)answer;
    if (take_reply(context, err))
        read_process(context, NULL);
}

static void write_process(struct mcp_call *call, struct session *session)
{
    (void)session;
    ask(call,
        (struct process_question){PROCESS_WRITE, USUAL_WAIT_MS,
                                  .input = mcp_call_bytes(call, "input"),
                                  .ends_input = mcp_call_flag(call, "close")},
        on_written);
}

static void stop_process(struct mcp_call *call, struct session *session);

static void on_stopped(void *context, json_t *answer, const struct err *err)
{
    struct watching *watching = mcp_call_state(context);
    if (err || watching->killed || !json_is_true(json_object_get(answer, "running"))) {
        on_settled(context, answer, err);
        return;
    }
    watching->asked = NULL;
    watching->killed = true;
    struct session *session = mcp_call_session(context);
    if (session)
        stop_process(context, session);
}

static void stop_process(struct mcp_call *call, struct session *session)
{
    const struct watching *watching = mcp_call_state(call);
    struct err err;
    if (processes_signal(session_processes(session), process_id(call),
                         watching->killed ? SIGKILL : SIGTERM, &err) < 0)
        mcp_call_fail(call, err.text);
    else
        ask(call, (struct process_question){PROCESS_WAIT, STOP_MS}, on_stopped);
}

static void list_processes(struct mcp_call *call, struct session *session)
{
    json_auto_t *list = processes_list(session_processes(session));
    mcp_call_finish(call, mcp_content_processes(list, mcp_call_options(call)->max_output_bytes));
}

static void cancel(struct mcp_call *call)
{
    const struct watching *watching = mcp_call_state(call);
    if (watching->asked)
        process_call_abandon(watching->asked);
}

static void release(void *state)
{
    struct watching *watching = state;
    free(watching->id);
    json_decref(watching->output);
}

const struct mcp_tool mcp_process_tools[] = {
    {"start_process", start_process, check_wait, cancel, sizeof(struct watching), release,
     .may_open = true},
    {"read_process", read_process, check_wait, cancel, sizeof(struct watching), release},
    {"write_process", write_process, check_wait, cancel, sizeof(struct watching), release},
    {"stop_process", stop_process, NULL, cancel, sizeof(struct watching), release},
    {"list_processes", list_processes},
    {NULL},
};
