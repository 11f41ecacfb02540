#include "engine/change_calls.h"

#include "changeset/names.h"

struct change_calls {
    /* Of their own, since they wait for one another's locks, and must hold up no run. */
    struct workers *workers;
    struct open_logs *logs;
    unsigned count;
};

struct call {
    struct change_calls *calls;
    struct change_request request;
    struct session_reply reply;
    char id[CODEC_UUID_SIZE];
    struct audit *audit;
    struct audit_ticket *ticket;
    struct audit_outcome facts;
    json_t *result;
    struct changeset_outcome outcome;
    int rc;
    struct err err;
};

struct change_calls *change_calls_new(struct event_base *events, unsigned threads,
                                      struct open_logs *logs)
{
    struct workers *workers = workers_new(events, threads);
    struct change_calls *calls = workers ? mem_alloc(sizeof *calls) : NULL;
    if (calls)
        *calls = (struct change_calls){workers, logs};
    return calls;
}

void change_calls_free(struct change_calls *calls)
{
    if (calls)
        workers_free(calls->workers);
    free(calls);
}

unsigned change_calls_count(const struct change_calls *calls)
{
    return calls ? calls->count : 0;
}

static void nothing(void *context)
{
    (void)context;
}

static void free_call(void *context)
{
    struct call *call = context;
    changeset_outcome_free(&call->outcome);
    free(call);
}

static void answer(void *context)
{
    struct call *call = context;
    struct change_calls *calls = call->calls;
    call->reply.done(call->reply.context, call->outcome.answer, call->rc < 0 ? &call->err : NULL);
    open_logs_release(calls->logs, call->audit);
    policy_release(call->request.policy);
    json_decref(call->result);
    calls->count--;
    workers_add(calls->workers, (struct chore){free_call, NULL, call});
}

/* From the loop, since the audit log may call us within a call of ours. */
static void answer_soon(struct call *call)
{
    workers_add(call->calls->workers, (struct chore){nothing, answer, call});
}

static void on_recorded(void *context, json_t *record, const struct err *err)
{
    struct call *call = context;
    if (!record && call->rc == 0)
        call->rc = err_refuse(&call->err, ERR_INTERNAL,
                              "it was done, but is missing from the audit log: %s", err->text);
    answer_soon(call);
}

static void on_performed(void *context)
{
    struct call *call = context;
    if (!call->ticket) {
        answer(call);
        return;
    }
    const char *status = call->rc == 0                    ? "ok"
                         : call->err.kind == ERR_INTERNAL ? "internal_error"
                                                          : "error";
    AUTO_FREE char *reason = mem_printf("change set %.64s%s%s", call->request.order.id,
                                        call->rc ? ": " : "", call->rc ? call->err.text : "");
    call->result = json_pack("{ss so}", "status", status, "reason", codec_json_string(reason));
    call->facts = (struct audit_outcome){
        call->result, .reason = json_string_value(json_object_get(call->result, "reason")),
        .touched = &call->outcome.touched};
    audit_finish(call->ticket, &call->facts, on_recorded, call);
}

static void perform(void *context)
{
    struct call *call = context;
    struct changeset_outcome *outcome = &call->outcome;
    call->rc = changeset_perform(&call->request.order, outcome, &call->err);
    if (call->rc == 0)
        return;
    json_decref(outcome->answer);
    outcome->answer = outcome->conflicts.count ? names_to_json(&outcome->conflicts) : NULL;
}

static void on_begun(void *context, struct audit_ticket *ticket, const struct err *err)
{
    struct call *call = context;
    if ((call->ticket = ticket)) {
        workers_add(call->calls->workers, (struct chore){perform, on_performed, call});
        return;
    }
    call->rc = err_refuse(&call->err, err->kind, "%s", err->text);
    answer_soon(call);
}

static const char *action_of(enum changeset_verb verb)
{
    static const char *const actions[] = {[CHANGES_APPLY] = AUDIT_APPLY,
                                          [CHANGES_DISCARD] = AUDIT_DISCARD,
                                          [CHANGES_REVERT] = AUDIT_REVERT};
    return actions[verb];
}

static void begin_record(struct call *call)
{
    const struct change_request *request = &call->request;
    codec_uuid(call->id);
    struct audit_request entry = {
        .request_id = call->id,
        .agent_id = request->agent_id,
        .tenant = request->order.tenant,
        .language = action_of(request->order.verb),
        .policy_hash = request->policy->hash,
        .code = bytes_of(request->order.id),
        .tags = request->tags,
    };
    audit_begin(call->audit, &entry, on_begun, call);
}

static void open_log(void *context)
{
    struct call *call = context;
    call->rc = open_logs_open(call->calls->logs, call->request.policy, &call->audit, &call->err);
}

static void on_log_opened(void *context)
{
    struct call *call = context;
    call->audit =
        call->rc < 0 ? NULL : open_logs_add(call->calls->logs, call->request.policy, call->audit);
    if (call->audit)
        begin_record(call);
    else
        answer(call);
}

void change_calls_start(struct change_calls *calls, const struct change_request *request,
                        struct session_reply reply)
{
    struct call *call = mem_alloc(sizeof *call);
    *call = (struct call){calls, *request, reply};
    policy_hold(request->policy);
    calls->count++;
    if (!action_of(request->order.verb))
        workers_add(calls->workers, (struct chore){perform, on_performed, call});
    else if ((call->audit = open_logs_find(calls->logs, request->policy)))
        begin_record(call);
    else
        workers_add(calls->workers, (struct chore){open_log, on_log_opened, call});
}
