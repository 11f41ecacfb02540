#include "engine/change_calls.h"

#include "changeset/names.h"
#include "engine/recorded_chore.h"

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
    char *reason;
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

static void free_call(void *context)
{
    struct call *call = context;
    changeset_outcome_free(&call->outcome);
    free(call->reason);
    free(call);
}

static void answer(void *context, const struct err *err)
{
    struct call *call = context;
    struct change_calls *calls = call->calls;
    call->reply.done(call->reply.context, call->outcome.answer, err);
    policy_release(call->request.policy);
    calls->count--;
    workers_add(calls->workers, (struct chore){free_call, NULL, call});
}

static int perform(void *context, struct err *err)
{
    struct call *call = context;
    struct changeset_outcome *outcome = &call->outcome;
    int rc = changeset_perform(&call->request.order, outcome, err);
    if (rc == 0)
        return 0;
    json_decref(outcome->answer);
    outcome->answer = outcome->conflicts.count ? names_to_json(&outcome->conflicts) : NULL;
    return rc;
}

static void look(void *context)
{
    struct call *call = context;
    call->rc = perform(call, &call->err);
}

static void on_looked(void *context)
{
    struct call *call = context;
    answer(call, call->rc < 0 ? &call->err : NULL);
}

static const char *action_of(enum changeset_verb verb)
{
    static const char *const actions[] = {[CHANGES_APPLY] = AUDIT_APPLY,
                                          [CHANGES_DISCARD] = AUDIT_DISCARD,
                                          [CHANGES_REVERT] = AUDIT_REVERT};
    return actions[verb];
}

static void act(struct call *call)
{
    const struct change_request *request = &call->request;
    call->reason = mem_printf("change set %.64s", request->order.id);
    struct audit_request entry = {
        .agent_id = request->agent_id,
        .tenant = request->order.tenant,
        .language = action_of(request->order.verb),
        .code = bytes_of(request->order.id),
        .tags = request->tags,
    };
    recorded_chore_start(&(struct recorded_chore){call->calls->workers, call->calls->logs,
                                                  request->policy, entry, call->reason, perform,
                                                  answer, call, &call->outcome.touched});
}

void change_calls_start(struct change_calls *calls, const struct change_request *request,
                        struct session_reply reply)
{
    struct call *call = mem_alloc(sizeof *call);
    *call = (struct call){calls, *request, reply};
    policy_hold(request->policy);
    calls->count++;
    if (action_of(request->order.verb))
        act(call);
    else
        workers_add(calls->workers, (struct chore){look, on_looked, call});
}
