#include "engine/recorded_chore.h"

#include "base/member.h"

struct started {
    struct recorded_chore chore;
    char id[CODEC_UUID_SIZE];
    struct audit *audit;
    struct audit_ticket *ticket;
    struct audit_outcome outcome;
    json_t *result;
    int rc;
    struct err err;
};

static void nothing(void *context)
{
    (void)context;
}

static void answer(void *context)
{
    AUTO_FREE struct started *started = context;
    open_logs_release(started->chore.logs, started->audit);
    json_decref(started->result);
    started->chore.done(started->chore.context, started->rc < 0 ? &started->err : NULL);
}

/* From the loop, since the audit log may call us within a call of ours. */
static void answer_soon(struct started *started)
{
    workers_add(started->chore.workers, (struct chore){nothing, answer, started});
}

static void on_recorded(void *context, json_t *record, const struct err *err)
{
    struct started *started = context;
    if (!record && started->rc == 0)
        started->rc = err_refuse(&started->err, ERR_INTERNAL,
                                 "it was done, but is missing from the audit log: %s", err->text);
    answer_soon(started);
}

static void on_performed(void *context)
{
    struct started *started = context;
    const char *status = started->rc == 0                    ? "ok"
                         : started->err.kind == ERR_INTERNAL ? "internal_error"
                                                             : "error";
    const char *given = started->chore.reason;
    bool failed = started->rc < 0;
    AUTO_FREE char *reason = mem_printf("%s%s%s", given ? given : "", given && failed ? ": " : "",
                                        failed ? started->err.text : "");
    started->result = json_pack("{ss so}", "status", status, "reason",
                                codec_json_string(reason[0] ? reason : NULL));
    started->outcome =
        (struct audit_outcome){started->result, .reason = member_text(started->result, "reason"),
                               .touched = started->chore.touched};
    audit_finish(started->ticket, &started->outcome, on_recorded, started);
}

static void perform(void *context)
{
    struct started *started = context;
    started->rc = started->chore.work(started->chore.context, &started->err);
}

static void on_begun(void *context, struct audit_ticket *ticket, const struct err *err)
{
    struct started *started = context;
    if ((started->ticket = ticket)) {
        workers_add(started->chore.workers, (struct chore){perform, on_performed, started});
        return;
    }
    started->rc = err_refuse(&started->err, err->kind, "%s", err->text);
    answer_soon(started);
}

static void open_log(void *context)
{
    struct started *started = context;
    started->rc =
        open_logs_open(started->chore.logs, started->chore.policy, &started->audit, &started->err);
}

static void on_log_opened(void *context)
{
    struct started *started = context;
    const struct recorded_chore *chore = &started->chore;
    started->audit =
        started->rc < 0 ? NULL : open_logs_add(chore->logs, chore->policy, started->audit);
    if (started->audit)
        audit_begin(started->audit, &chore->entry, on_begun, started);
    else
        answer(started);
}

void recorded_chore_start(const struct recorded_chore *chore)
{
    struct started *started = mem_alloc(sizeof *started);
    started->chore = *chore;
    codec_uuid(started->id);
    started->chore.entry.request_id = started->id;
    started->chore.entry.policy_hash = chore->policy->hash;
    if ((started->audit = open_logs_find(chore->logs, chore->policy)))
        audit_begin(started->audit, &started->chore.entry, on_begun, started);
    else
        workers_add(chore->workers, (struct chore){open_log, on_log_opened, started});
}
