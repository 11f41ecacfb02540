#include "session/call.h"

#include "io/loop.h"
#include "run/record.h"

struct session_call {
    const struct session_parts *parts;
    enum gate_pass pass;
    struct session_reply reply;
    struct event *ended;
    json_t *answer;
    bool failed;
    struct err err;

    char id[CODEC_UUID_SIZE];
    char *subject;
    struct tags tags;
    struct strlist touched;
    struct part_reply begun;
    struct audit_ticket *ticket;
    struct audit_outcome outcome;
    json_t *result;
};

static void on_ended(int fd, short what, void *context)
{
    (void)fd, (void)what;
    struct session_call *call = context;
    struct gate *gate = call->parts->gate;
    if (call->pass == GATE_EXCLUSIVE)
        gate_share(gate);
    call->reply.done(call->reply.context, call->answer, call->failed ? &call->err : NULL);
    gate_leave(gate, GATE_SHARED);
    loop_drop(&call->ended);
    json_decref(call->answer);
    json_decref(call->result);
    strlist_free(&call->touched);
    free(call->subject);
    free(call);
}

int session_call_begin(const struct session_parts *parts, enum gate_pass pass,
                       struct session_reply reply, struct session_call **out, struct err *err)
{
    int rc = gate_enter(parts->gate, pass, err);
    if (rc < 0)
        return rc;
    struct session_call *call = *out = mem_alloc(sizeof *call);
    *call = (struct session_call){parts, pass, reply, loop_timer(parts->events, on_ended, call)};
    call->tags = (struct tags){parts->tags.metadata, .trace_id = reply.trace_id};
    return 0;
}

static void on_record_begun(void *context, struct audit_ticket *ticket, const struct err *err)
{
    struct session_call *call = context;
    call->ticket = ticket;
    part_answer(&call->begun, ticket ? NULL : &(struct setback){*err});
}

void session_call_touch(struct session_call *call, const char *path)
{
    strlist_add(&call->touched, path);
}

void session_call_tag(struct session_call *call, struct tags tags)
{
    call->tags = tags;
}

void session_call_record(struct session_call *call, const char *action, const char *subject,
                         const char *touched, struct part_reply begun)
{
    const struct session_parts *parts = call->parts;
    codec_uuid(call->id);
    call->subject = mem_strdup(subject);
    call->begun = begun;
    if (touched)
        strlist_add(&call->touched, touched);
    struct audit_request entry = {
        .request_id = call->id,
        .agent_id = parts->agent_id,
        .tenant = parts->setup->tenant,
        .session_id = parts->id,
        .language = action,
        .code = bytes_of(call->subject),
        .touched = &call->touched,
        .tags = call->tags,
    };
    run_record_begin(parts->setup, entry, on_record_begun, call);
}

static void on_recorded(void *context, json_t *record, const struct err *err)
{
    struct session_call *call = context;
    if (!record && !call->failed) {
        call->failed = true;
        err_refuse(&call->err, ERR_INTERNAL, "it was done, but is missing from the audit log: %s",
                   err->text);
    }
    loop_wake(call->ended);
}

static void end(struct session_call *call)
{
    const struct session_parts *parts = call->parts;
    if (!call->ticket) {
        loop_wake(call->ended);
        return;
    }
    const char *status = !call->failed                    ? "ok"
                         : call->err.kind == ERR_INTERNAL ? "internal_error"
                                                          : "error";
    call->result = json_pack("{ss so}", "status", status, "isolation",
                             pool_isolation(parts->pool, parts->box));
    call->outcome = (struct audit_outcome){.result = call->result,
                                           .reason = call->failed ? call->err.text : NULL};
    audit_finish(call->ticket, &call->outcome, on_recorded, call);
}

void session_call_answer(struct session_call *call, json_t *answer)
{
    call->answer = answer;
    end(call);
}

void session_call_fail(struct session_call *call, const struct err *err)
{
    const struct err *refusal = gate_refusal(call->parts->gate);
    call->failed = true;
    call->err = refusal ? *refusal : *err;
    end(call);
}
