#include "session/keeping/forking.h"

#include "session/keeping/restoring.h"
#include "session/keeping/saving.h"

struct forking {
    struct restoring_order each;
    struct session_options *options;
    uint64_t count, waiting;
    struct session_reply reply;
    json_t *forks;
    bool failed;
    struct err err;
};

static void forking_free(struct forking *forking)
{
    session_options_free(forking->options);
    json_decref(forking->forks);
    free(forking);
}

static void close_all(const struct forking *forking)
{
    for (size_t i = 0; i < json_array_size(forking->forks); i++) {
        const json_t *id = json_object_get(json_array_get(forking->forks, i), "session_id");
        struct session *fork = sessions_find(forking->each.sessions, forking->options->tenant,
                                             json_string_value(id), NULL);
        if (fork)
            session_close(fork);
    }
}

static void on_forked(void *context, json_t *answer, const struct err *err)
{
    struct forking *forking = context;
    if (answer)
        json_array_append(forking->forks, answer);
    if (err && !forking->failed)
        forking->err = *err;
    forking->failed |= err != NULL;
    if (--forking->waiting)
        return;
    json_auto_t *whole = forking->failed ? NULL : json_pack("{sO}", "sessions", forking->forks);
    if (forking->failed)
        close_all(forking);
    forking->reply.done(forking->reply.context, whole, forking->failed ? &forking->err : NULL);
    forking_free(forking);
}

/* Others may have taken the room meanwhile. */
static void on_saved(void *context, struct snapshot *snapshot, const struct err *failure)
{
    struct forking *forking = context;
    struct session_reply reply = {on_forked, forking, forking->reply.trace_id};
    struct err err;
    int rc = failure ? -1
                     : sessions_check_room(forking->each.sessions, forking->options, forking->count,
                                           &err);
    forking->each.snapshot = snapshot;
    forking->waiting = 1;
    for (uint64_t i = 0; rc == 0 && i < forking->count; i++)
        forking->waiting +=
            (rc = restoring_start(&forking->each, forking->options, reply, &err)) == 0;
    on_forked(forking, NULL, failure ? failure : rc < 0 ? &err : NULL);
}

int forking_start(struct sessions *sessions, struct workers *workers,
                  const struct forking_order *order, struct session_reply reply, struct err *err)
{
    struct session_options options = *session_parts(order->parent)->options;
    options.id = options.attachment = NULL;
    options.id_prefix = order->id_prefix;
    options.max_sessions = order->max_sessions;
    options.tags = (struct tags){order->metadata ? order->metadata : options.tags.metadata,
                                 .trace_id = reply.trace_id};
    if (!order->count || order->count > FORKS_MAX)
        return err_refuse(err, ERR_INVALID, "one call makes from 1 to %d forks", FORKS_MAX);
    int rc = tags_check(&options.tags, err);
    if (rc < 0 || (rc = sessions_check_room(sessions, &options, order->count, err)) < 0)
        return rc;
    struct forking *forking = mem_alloc(sizeof *forking);
    *forking = (struct forking){{sessions, workers, NULL, AUDIT_FORK, order->reseed},
                                session_options_copy(&options),
                                order->count,
                                .reply = reply,
                                .forks = json_array()};
    struct saving_order saving = {order->parent, SAVING_FORK, workers, NULL, on_saved, forking};
    if ((rc = saving_start(&saving, err)) < 0)
        forking_free(forking);
    return rc;
}
