#include "engine/snapshot_calls.h"

#include "engine/keeping.h"
#include "engine/recorded_chore.h"
#include "session/keeping/restoring.h"
#include "session/keeping/saving.h"
#include "snapshot/vault.h"

#include <string.h>

struct call {
    struct keeping *keeping;
    struct session_options *options;
    struct session_reply reply;
    bool reseed;
    char *home;
    struct strlist ids; /* the one that it names, if any */
    struct vault_key key;
    struct snapshot *snapshot;
    json_t *answer;
    int rc;
    struct err err;
};

static void finish(void *context, json_t *answer, const struct err *err)
{
    struct call *call = context;
    call->reply.done(call->reply.context, answer, err);
    call->keeping->calls--;
    snapshot_release(call->snapshot);
    session_options_free(call->options);
    json_decref(call->answer);
    strlist_free(&call->ids);
    free(call->home);
    free(call);
}

static void add_shown(void *list, struct snapshot_description *description)
{
    json_array_append_new(list, snapshot_description_show(description));
}

static void list(void *context)
{
    struct call *call = context;
    json_auto_t *found = json_array();
    call->rc = vault_list(call->key.vault, VAULT_SNAPSHOT, add_shown, found, &call->err);
    call->answer = json_pack("{so}", "snapshots", codec_json_sorted(found, "created"));
}

static void on_listed(void *context)
{
    struct call *call = context;
    finish(call, call->rc < 0 ? NULL : call->answer, call->rc < 0 ? &call->err : NULL);
}

static void start_listing(struct call *call)
{
    workers_add(call->keeping->workers, (struct chore){list, on_listed, call});
}

static int remove_snapshot(void *context, struct err *err)
{
    const struct call *call = context;
    return vault_remove(&call->key, err);
}

static void on_removed(void *context, const struct err *err)
{
    finish(context, NULL, err);
}

static void start_deleting(struct call *call)
{
    const struct session_options *options = call->options;
    struct audit_request entry = {.agent_id = options->agent_id,
                                  .tenant = options->tenant,
                                  .language = AUDIT_DELETE_SNAPSHOT,
                                  .code = bytes_of(call->key.id),
                                  .touched = &call->ids,
                                  .tags = options->tags};
    recorded_chore_start(&(struct recorded_chore){call->keeping->workers, call->keeping->logs,
                                                  options->policy, entry, NULL, remove_snapshot,
                                                  on_removed, call});
}

static void load(void *context)
{
    struct call *call = context;
    call->rc = vault_load(&call->key, call->keeping->verified, call->snapshot, &call->err);
}

static void on_loaded(void *context)
{
    struct call *call = context;
    struct restoring_order order = {call->keeping->sessions, call->keeping->workers, call->snapshot,
                                    AUDIT_RESTORE, call->reseed};
    struct session_reply reply = {finish, call, call->reply.trace_id};
    struct session_options options = *call->options;
    if (!json_object_size(options.tags.metadata))
        options.tags.metadata = NULL;
    if (call->rc < 0 || restoring_start(&order, &options, reply, &call->err) < 0)
        finish(call, NULL, &call->err);
}

static void start_restoring(struct call *call)
{
    call->snapshot = snapshot_new(call->keeping->closers);
    workers_add(call->keeping->workers, (struct chore){load, on_loaded, call});
}

int snapshot_calls_start(struct keeping *keeping, const struct snapshot_request *request,
                         struct session_reply reply, struct err *err)
{
    static void (*const starts[])(struct call *) = {[SNAPSHOT_LIST] = start_listing,
                                                    [SNAPSHOT_DELETE] = start_deleting,
                                                    [SNAPSHOT_RESTORE] = start_restoring};
    if (request->options.env.count)
        return err_refuse(err, ERR_INVALID, "'env' can't go with a snapshot, which has its own");
    int rc = tags_check(&request->options.tags, err);
    if (rc < 0)
        return rc;
    struct call *call = mem_alloc(sizeof *call);
    *call = (struct call){keeping, session_options_copy(&request->options), reply, request->reseed,
                          policy_snapshots_dir(request->options.policy)};
    strlist_add(&call->ids, request->id ? request->id : "");
    call->key =
        (struct vault_key){{call->home, call->options->tenant}, VAULT_SNAPSHOT, call->ids.items[0]};
    keeping->calls++;
    starts[request->verb](call);
    return 0;
}

static void on_taken(void *context, struct snapshot *snapshot, const struct err *err)
{
    AUTO_FREE struct session_reply *reply = context;
    json_auto_t *answer = snapshot ? snapshot_description_show(&snapshot->description) : NULL;
    reply->done(reply->context, answer, err);
}

int snapshot_calls_take(const struct keeping *keeping, struct session *session, const char *name,
                        struct session_reply reply, struct err *err)
{
    void *kept = mem_copy(&reply, sizeof reply);
    int rc = saving_start(&(struct saving_order){session, SAVING_SNAPSHOT, keeping->workers,
                                                 reply.trace_id, on_taken, kept, name},
                          err);
    if (rc < 0)
        free(kept);
    return rc;
}
