#include "mcp/tools_run.h"

#include "base/text.h"
#include "mcp/content.h"
#include "mcp/schema.h"

/* The one that the Python client takes by default. */
#define MAIN_SHELL "main"

static void on_run_done(void *context, const struct outcome *outcome)
{
    struct mcp_call *call = context;
    mcp_call_finish(call,
                    mcp_content_run(outcome->result, mcp_call_argument(call, "command") != NULL,
                                    mcp_call_options(call)->max_output_bytes));
}

static void on_run_failed(void *context, const struct err *err)
{
    mcp_call_fail(context, err->text);
}

static double timeout_ms(const struct mcp_call *call)
{
    return json_number_value(mcp_call_argument(call, "timeout")) * 1000;
}

static int check_run(const struct mcp_call *call, struct err *err)
{
    uint64_t most = mcp_call_options(call)->policy->limits.timeout_ms;
    char amount[TEXT_AMOUNT_SIZE];
    if (json_is_number(mcp_call_argument(call, "timeout")) &&
        (timeout_ms(call) < 1 || timeout_ms(call) > INT32_MAX))
        return err_set(err, -EINVAL, "`timeout` must be from 0.001 seconds to the time limit");
    if (timeout_ms(call) > (double)most)
        return err_set(err, -EPERM, "`timeout` can't be more than the operator's limit of %s",
                       text_duration(amount, most));
    if (mcp_call_flag(call, "atomic") &&
        !mcp_argument(mcp_call_options(call)->arguments, "session"))
        return err_set(err, -EINVAL, "`atomic` needs a `session`");
    return 0;
}

/* `request` has the code, and says how it is run. */
static void submit(struct mcp_call *call, struct session *session, struct request request)
{
    struct policy *policy = session ? session_policy(session) : mcp_call_options(call)->policy;
    uint64_t timeout = (uint64_t)timeout_ms(call);
    request.policy = policy;
    request.agent_id = mcp_call_options(call)->agent_id;
    request.tags.trace_id = mcp_call_options(call)->trace_id;
    /* A session keeps the policy that it began with, which may be the tighter. */
    request.timeout_ms = timeout < policy->limits.timeout_ms ? timeout : 0;
    request.session = session;
    struct job_hooks hooks = {NULL, on_run_done, on_run_failed, call};
    struct err err;
    if (tenant_submit(mcp_call_options(call)->tenant, &request, NULL, &hooks, mcp_call_state(call),
                      &err) < 0)
        mcp_call_fail(call, err.text);
}

static void run_code(struct mcp_call *call, struct session *session)
{
    const char *language = mcp_argument(mcp_call_options(call)->arguments, "language");
    submit(call, session,
           (struct request){.language = language,
                            .code = mcp_call_bytes(call, "code"),
                            .atomic = mcp_call_flag(call, "atomic")});
}

static void run_command(struct mcp_call *call, struct session *session)
{
    submit(call, session,
           (struct request){
               .language = "bash", .code = mcp_call_bytes(call, "command"), .shell = MAIN_SHELL});
}

static void cancel_run(struct mcp_call *call)
{
    struct job **job = mcp_call_state(call);
    if (*job)
        job_cancel(*job);
}

const struct mcp_tool mcp_run_tools[] = {
    {"run_code", run_code, check_run, cancel_run, .state_size = sizeof(struct job *),
     .undoable = true, .may_open = true, .session_optional = true},
    {"shell", run_command, check_run, cancel_run, .state_size = sizeof(struct job *),
     .undoable = true, .may_open = true},
    {NULL},
};
