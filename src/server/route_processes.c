#include "server/route_processes.h"

/* NULL after refusing the call. */
static struct processes *find_processes(struct api_call *call)
{
    const struct session *session = api_find_session(call);
    return session ? session_processes(session) : NULL;
}

static void answer_with(struct api_call *call, int status, const json_t *answer,
                        const struct err *err)
{
    if (err)
        api_fail(call, err);
    else
        api_reply(call, answer ? status : 204, answer);
}

static void on_started(void *context, json_t *answer, const struct err *err)
{
    answer_with(context, 201, answer, err);
}

void route_process_start(struct api_call *call)
{
    const struct body *body = api_body(call);
    struct request request = body->request;
    if (!(request.session = api_find_session(call)))
        return;
    request.kind = request.code.data ? REQUEST_RUN : REQUEST_EXEC;
    struct err err;
    if (tenant_start_process(api_tenant(call), &request, body->terminal,
                             (struct session_reply){on_started, call}, &err) < 0)
        api_fail(call, &err);
}

void route_processes_list(struct api_call *call)
{
    struct processes *processes = find_processes(call);
    json_auto_t *list = processes ? processes_list(processes) : NULL;
    if (processes)
        api_reply(call, 200, list);
}

void route_process_describe(struct api_call *call)
{
    struct processes *processes = find_processes(call);
    if (!processes)
        return;
    struct err err;
    json_auto_t *description = processes_describe(processes, api_target(call)->file, &err);
    answer_with(call, 200, description, description ? NULL : &err);
}

static void on_answer(void *context, json_t *answer, const struct err *err)
{
    answer_with(context, 200, answer, err);
}

static void on_gone(struct api_call *call)
{
    process_call_abandon(api_state(call));
}

static void ask(struct api_call *call, enum process_verb verb)
{
    static const struct api_hooks hooks = {.gone = on_gone};
    struct processes *processes = find_processes(call);
    if (!processes)
        return;
    struct process_question question = api_body(call)->question;
    question.verb = verb;
    question.input = api_body(call)->request.input;
    struct process_call *asked;
    struct err err;
    if (processes_ask(processes, api_target(call)->file, &question,
                      (struct session_reply){on_answer, call}, &asked, &err) < 0)
        api_fail(call, &err);
    else
        api_accept(call, &hooks, asked);
}

void route_process_read(struct api_call *call)
{
    ask(call, PROCESS_READ);
}

void route_process_wait(struct api_call *call)
{
    ask(call, PROCESS_WAIT);
}

void route_process_write(struct api_call *call)
{
    ask(call, PROCESS_WRITE);
}

void route_process_signal(struct api_call *call)
{
    struct processes *processes = find_processes(call);
    if (!processes)
        return;
    struct err err;
    int rc = processes_signal(processes, api_target(call)->file, api_body(call)->signal, &err);
    answer_with(call, 204, NULL, rc < 0 ? &err : NULL);
}

void route_process_resize(struct api_call *call)
{
    struct processes *processes = find_processes(call);
    if (!processes)
        return;
    struct err err;
    int rc = processes_resize(processes, api_target(call)->file, api_body(call)->terminal, &err);
    answer_with(call, 204, NULL, rc < 0 ? &err : NULL);
}

void route_shell_close(struct api_call *call)
{
    struct session *session = api_find_session(call);
    if (!session)
        return;
    struct err err;
    int rc = session_close_shell(session, api_target(call)->file, &err);
    answer_with(call, 204, NULL, rc < 0 ? &err : NULL);
}
