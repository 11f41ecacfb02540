#include "engine/paused_store.h"

#include "base/clock.h"
#include "base/fd.h"
#include "changeset/handover.h"
#include "engine/keeping.h"
#include "engine/recorded_chore.h"
#include "io/loop.h"
#include "session/keeping/restoring.h"
#include "snapshot/vault.h"

#define CLAIM_RETRY_MS 25
#define CLAIM_PATIENCE_MS 60000

struct call {
    struct keeping *keeping;
    const struct paused_request *request;
    struct session_reply reply;
    char *home;
    struct vault_key key;

    int claim;
    struct event *retry;
    uint64_t until_ms;
    struct snapshot *snapshot;
    json_t *answer;
    int rc;
    struct err err;
};

static void finish(void *context)
{
    struct call *call = context;
    call->reply.done(call->reply.context, call->answer, call->rc < 0 ? &call->err : NULL);
    fd_close(&call->claim);
    loop_drop(&call->retry);
    snapshot_release(call->snapshot);
    json_decref(call->answer);
    free(call->home);
    free(call);
}

static void on_worker(struct call *call, void (*work)(void *), void (*then)(void *))
{
    workers_add(call->keeping->workers, (struct chore){work, then, call});
}

static json_t *show(const struct call *call, struct snapshot_description *about)
{
    json_t *shown = about->session ? mem_take(&about->session) : json_object();
    json_t *fixed =
        json_pack("{so ss sb s[] so so}", "session_id", codec_json_string(about->id), "state",
                  "paused", "busy", false, "marks", "paused_at", codec_json_string(about->created),
                  "warnings", codec_json_strings(&about->warnings));
    json_object_update_new(shown, fixed);
    if (call->request->with_attachment)
        json_object_set_new(shown, "attachment", codec_json_string(about->attachment));
    return shown;
}

static void look_for_holder(struct call *call)
{
    if (call->rc >= 0 || call->err.kind != ERR_NOT_FOUND || !call->request->options.id_prefix)
        return;
    AUTO_FREE char *holder = vault_find_holder(&call->key);
    call->answer = holder ? json_pack("{so}", "holder", codec_json_string(holder)) : NULL;
}

static void describe(void *context)
{
    struct call *call = context;
    AUTO_DESCRIPTION about = {0};
    if ((call->rc = vault_describe(&call->key, &about, &call->err)) == 0)
        call->answer = show(call, &about);
    look_for_holder(call);
}

/* One whose manifest can't be read has no id to be listed by. */
static void add_shown(void *context, struct snapshot_description *about)
{
    const struct call *call = context;
    if (about->session_id)
        json_array_append_new(call->answer, show(call, about));
}

static void list(void *context)
{
    struct call *call = context;
    json_auto_t *found = call->answer = json_array();
    if (call->home)
        call->rc = vault_list(call->key.vault, VAULT_PAUSED, add_shown, call, &call->err);
    call->answer = codec_json_sorted(found, "paused_at");
}

/* Resuming: it is claimed, loaded and restored, and only then leaves the vault. So a crash at any
 * point loses nothing. */

static void take_over(void *context)
{
    struct call *call = context;
    const struct session_options *options = &call->request->options;
    const struct snapshot_description *about = &call->snapshot->description;
    if (options->id_prefix)
        call->rc = vault_note_holder(&call->key, options->id_prefix, &call->err);
    if (call->rc == 0)
        call->rc = vault_remove(&call->key, &call->err);
    if (call->rc == 0 && about->change_set)
        handover_redeem(options->tenant, about->change_set, about->id);
}

static void on_taken_over(void *context)
{
    struct call *call = context;
    struct session *session =
        sessions_find(call->keeping->sessions, call->key.vault.tenant, call->key.id, NULL);
    if (call->rc < 0 && session)
        session_end(session, SESSION_NOT_RESTORED);
    if (call->rc < 0)
        json_decref(mem_take(&call->answer));
    else if (call->request->with_attachment)
        json_object_set_new(call->answer, "attachment",
                            codec_json_string(call->snapshot->description.attachment));
    finish(call);
}

static void on_restored(void *context, json_t *answer, const struct err *err)
{
    struct call *call = context;
    if (!err) {
        call->answer = json_incref(answer);
        on_worker(call, take_over, on_taken_over);
        return;
    }
    call->err = *err;
    /* It has not gone, whatever became of the sandbox that was to take it. */
    call->err.kind = err->kind == ERR_NOT_FOUND ? ERR_STOPPING : err->kind;
    call->rc = err_wrap(&call->err, -EIO, "the session stays paused");
    finish(call);
}

static void restore(struct call *call)
{
    const struct paused_request *request = call->request;
    const struct snapshot_description *about = &call->snapshot->description;
    struct session_options options = request->options;
    AUTO_POLICY resolved = NULL;
    struct err err;
    int rc = request->resolve ? request->resolve(request->context, about->template, about->policy,
                                                 &resolved, &err)
                              : 0;
    options.policy = resolved ? resolved : options.policy;
    options.id = request->id;
    options.agent_id = NULL;
    options.tags.metadata = NULL;
    options.template = about->template;
    options.stated_policy = about->policy;
    options.attachment = about->attachment;
    struct restoring_order order = {call->keeping->sessions, call->keeping->workers, call->snapshot,
                                    AUDIT_RESUME};
    struct session_reply reply = {on_restored, call, call->reply.trace_id};
    if (rc < 0 || restoring_start(&order, &options, reply, &err) < 0)
        on_restored(call, NULL, &err);
}

static int remove_session(void *context, struct err *err)
{
    const struct call *call = context;
    vault_forget_holder(&call->key);
    return vault_remove(&call->key, err);
}

static void on_removed(void *context, const struct err *err)
{
    struct call *call = context;
    if (err)
        call->rc = err_refuse(&call->err, err->kind, "%s", err->text);
    finish(call);
}

static void close_session(struct call *call)
{
    const struct snapshot_description *about = &call->snapshot->description;
    struct tags tags = {about->metadata, .trace_id = call->reply.trace_id};
    if (tags_check(&tags, NULL) < 0)
        tags.metadata = NULL;
    struct audit_request entry = {.agent_id = about->agent_id,
                                  .tenant = call->key.vault.tenant,
                                  .session_id = call->key.id,
                                  .language = AUDIT_SESSION_END,
                                  .code = bytes_of(call->key.id),
                                  .tags = tags};
    recorded_chore_start(&(struct recorded_chore){call->keeping->workers, call->keeping->logs,
                                                  call->request->options.policy, entry, "closed",
                                                  remove_session, on_removed, call});
}

/* One that is damaged can still be closed. */
static void claim(void *context)
{
    struct call *call = context;
    bool closes = call->request->verb == PAUSED_CLOSE;
    call->claim = vault_claim(&call->key, &call->err);
    call->rc = call->claim < 0 && !(closes && call->err.kind == ERR_INVALID) ? call->claim : 0;
    if (call->rc == 0 && closes)
        vault_describe(&call->key, &call->snapshot->description, NULL);
    else if (call->rc == 0 && !call->request->may_resume)
        call->rc = err_refuse(&call->err, ERR_STOPPING,
                              "the server is shutting down, and resumes no session");
    else if (call->rc == 0)
        call->rc = vault_load(&call->key, call->keeping->verified, call->snapshot, &call->err);
    look_for_holder(call);
}

static void on_claimed(void *context)
{
    struct call *call = context;
    if (call->rc < 0 && call->err.kind == ERR_BUSY && clock_ms() < call->until_ms)
        loop_set_timer(call->retry, CLAIM_RETRY_MS);
    else if (call->rc < 0)
        finish(call);
    else if (call->request->verb == PAUSED_CLOSE)
        close_session(call);
    else
        restore(call);
}

static void on_retry(int fd, short what, void *call)
{
    (void)fd, (void)what;
    on_worker(call, claim, on_claimed);
}

void paused_store_start(struct keeping *keeping, const struct paused_request *request,
                        struct session_reply reply)
{
    struct call *call = mem_alloc(sizeof *call);
    *call = (struct call){keeping, request, reply,
                          request->options.policy ? policy_snapshots_dir(request->options.policy)
                                                  : NULL,
                          .claim = -1};
    call->key =
        (struct vault_key){{call->home, request->options.tenant}, VAULT_PAUSED, request->id};
    if (request->verb != PAUSED_RESUME && request->verb != PAUSED_CLOSE) {
        on_worker(call, request->verb == PAUSED_LIST ? list : describe, finish);
        return;
    }
    call->snapshot = snapshot_new(keeping->closers);
    call->retry = loop_timer(keeping->events, on_retry, call);
    call->until_ms = clock_ms() + CLAIM_PATIENCE_MS;
    on_worker(call, claim, on_claimed);
}

static void forget(void *context)
{
    struct strlist *words = context;
    const char *tenant = words->count > 2 ? words->items[2] : NULL;
    vault_forget_holder(
        &(struct vault_key){{words->items[0], tenant}, VAULT_PAUSED, words->items[1]});
    strlist_free(words);
    free(words);
}

void paused_store_forget(struct keeping *keeping, const struct session_options *options)
{
    struct strlist *words = mem_alloc(sizeof *words);
    strlist_push(words, policy_snapshots_dir(options->policy));
    strlist_add(words, options->id);
    if (options->tenant)
        strlist_add(words, options->tenant);
    workers_add(keeping->workers, (struct chore){forget, NULL, words});
}
