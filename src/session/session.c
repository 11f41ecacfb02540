#include "session/life.h"

#include "base/clock.h"
#include "base/text.h"
#include "io/loop.h"
#include "run/ports.h"
#include "run/record.h"
#include "run/review.h"
#include "session/kernels.h"
#include "session/marks.h"
#include "session/shells.h"
#include "session/step.h"

static const struct {
    const char *reason; /* for its audit record, */
    const char *status; /* and likewise */
    const char *words;  /* for its caller */
} endings[] = {
    [SESSION_CLOSED] = {"closed", "ok", "it was closed"},
    [SESSION_IDLE] = {"idle", "ok", "it was idle for"},
    [SESSION_TOO_OLD] = {"max_age", "ok", "it reached the greatest age of"},
    [SESSION_TENANT_REMOVED] = {"tenant_removed", "ok", "its tenant was removed"},
    [SESSION_SHUTDOWN] = {"shutdown", "ok", "the engine was stopped"},
    [SESSION_LIMIT] = {"limit", "limit", "it went over its limit on"},
    [SESSION_KILLED] = {"killed", "internal_error", "its sandbox was killed from outside"},
    [SESSION_BROKEN] = {"broken", "error", "its first process ended, or stopped answering"},
    [SESSION_FAILED] = {"failed", "internal_error", "its sandbox failed:"},
    [SESSION_PAUSED] = {"paused", "ok", "it was paused"},
    [SESSION_NOT_RESTORED] = {"not_restored", "error", "its state could not be restored"},
};

struct session {
    struct session_start start;
    struct session_parts *parts;
    uint64_t steps;
    bool has_run_code;
    struct strlist news;
    struct snapshot *snapshot;
    struct ports *ports; /* NULL until the first connection */
    struct processes *processes;
    struct shells *shells;
    struct kernels *kernels; /* NULL until it has more than its own */

    uint64_t ends_ms;
    struct event *expiry;
    bool counts_idle; /* that is set for idle_ms, and not for its age */
    bool is_overdue;
    enum session_end ending;
    bool recorded; /* its end is */
    struct event *wind_up;
};

/* With what background processes did on the network since the last step, which is in no step's. */
static void record_end(const struct session *session)
{
    const struct session_parts *parts = session->parts;
    char uuid[CODEC_UUID_SIZE];
    codec_uuid(uuid);
    json_t *denials = json_array();
    json_auto_t *network = box_collect_network(parts->box, true, denials);
    json_auto_t *result =
        json_pack("{ss so so}", "status", endings[session->ending].status, "denials", denials,
                  "isolation", pool_isolation(parts->pool, parts->box));
    struct audit_request entry = {
        .request_id = uuid,
        .agent_id = parts->agent_id,
        .tenant = parts->setup->tenant,
        .session_id = parts->id,
        .language = AUDIT_SESSION_END,
        .code = bytes_of(parts->id),
        .tags = parts->tags,
    };
    struct audit_outcome outcome = {.result = result,
                                    .network = network,
                                    .reason = endings[session->ending].reason,
                                    .usage =
                                        run_charge_rest(parts->runs, entry.tenant, parts->box)};
    run_record_note(parts->setup, entry, &outcome);
}

static void on_wind_up(int fd, short what, void *context)
{
    (void)fd, (void)what;
    struct session *session = context;
    struct session_parts *parts = session->parts;
    session->start.gone(session->start.context, session->ending, session_why_ended(session));
    snapshot_release(session->snapshot);
    strlist_free(&session->news);
    ports_free(session->ports);
    shells_free(session->shells);
    kernels_free(session->kernels);
    processes_free(session->processes);
    launcher_free(parts->launcher);
    shared_box_free(parts->shared);
    undo_free(parts->undo);
    worker_free(parts->worker);
    supervisor_free(parts->supervisor);
    output_pipes_free(parts->output);
    kept_inputs_free(parts->inputs);
    gate_free(parts->gate);
    box_free(parts->box);
    pool_restock_soon(parts->pool);
    pool_release(parts->pool);
    loop_drop(&session->expiry);
    loop_drop(&session->wind_up);
    free(session);
}

/* The record comes first, so that whoever closed the session finds it in the log. */
static void wind_up_soon(struct session *session)
{
    if (!session->recorded)
        record_end(session);
    session->recorded = true;
    loop_wake(session->wind_up);
}

/* Restarts the count of idle time, or frees a session whose last operation is over. */
static void on_activity(void *context)
{
    struct session *session = context;
    const struct gate *gate = session->parts->gate;
    uint64_t now = clock_ms(), left = session->ends_ms > now ? session->ends_ms - now : 0;
    session->is_overdue = false;
    session->counts_idle = gate_is_idle(gate) && session->start.idle_ms < left;
    if (gate_refusal(gate) && gate_is_empty(gate))
        wind_up_soon(session);
    else if (session->counts_idle)
        loop_set_timer(session->expiry, session->start.idle_ms);
    else if (session->ends_ms != UNLIMITED)
        loop_set_timer(session->expiry, left);
    else
        event_del(session->expiry);
}

static char *describe_ending(const struct session *session)
{
    const struct session_parts *parts = session->parts;
    const char *words = endings[session->ending].words;
    char time[TEXT_AMOUNT_SIZE];
    if (session->ending == SESSION_IDLE || session->ending == SESSION_TOO_OLD) {
        uint64_t ms =
            session->ending == SESSION_IDLE ? session->start.idle_ms : session->start.age_ms;
        return mem_printf("%s %s", words, text_duration(time, ms));
    }
    if (session->ending == SESSION_FAILED)
        return mem_printf("%s %s", words, box_state(parts->box)->why.text);
    if (session->ending != SESSION_LIMIT)
        return mem_strdup(words);
    AUTO_FREE char *limit =
        ending_name_overrun(box_state(parts->box)->last_overrun, &parts->setup->policy->limits);
    return mem_printf("%s %s", words, limit);
}

void session_end(struct session *session, enum session_end how)
{
    const struct session_parts *parts = session->parts;
    if (session_why_ended(session))
        return;
    session->ending = how;
    AUTO_FREE char *why = describe_ending(session);
    gate_close(parts->gate, why);
    if (!box_state(parts->box)->ended)
        runs_cancel_steps(parts->runs, session);
    /* An operation is answered only once nothing of it can change a host folder any more. */
    if (!gate_is_empty(parts->gate))
        box_stop(parts->box);
    on_activity(session);
}

void session_close(struct session *session)
{
    session_end(session, SESSION_CLOSED);
}

static void on_expiry(int fd, short what, void *context)
{
    (void)fd, (void)what;
    struct session *session = context;
    if (!session->counts_idle || !session->parts->options->pausing.when_idle) {
        session_end(session, session->counts_idle ? SESSION_IDLE : SESSION_TOO_OLD);
        return;
    }
    on_activity(session); /* in case it stays */
    session->is_overdue = true;
    session->start.idle(session->start.context);
}

static void on_output(void *context, enum stream stream, struct bytes data)
{
    const struct session *session = context;
    output_pipes_take(session->parts->output, stream, data);
}

static void on_frame(void *context, const struct frame *frame)
{
    const struct session *session = context;
    supervisor_take_frame(session->parts->supervisor, frame);
}

static void on_garbled(void *context)
{
    const struct session *session = context;
    box_stop(session->parts->box);
}

static void on_box_ended(void *context, struct box *box)
{
    struct session *session = context;
    enum overrun overrun = box_state(box)->last_overrun;
    /* Running out of memory ends only the largest process, which is seldom the first. */
    bool is_limit = overrun && (overrun != OVERRUN_MEMORY || box_state(box)->overrun);
    if (box_state(box)->failed)
        session_end(session, SESSION_FAILED);
    else
        session_end(session, box_is_lost(box) ? SESSION_KILLED
                             : is_limit       ? SESSION_LIMIT
                                              : SESSION_BROKEN);
    supervisor_take_end(session->parts->supervisor);
}

struct session *session_new(const struct session_start *start)
{
    static const struct box_hooks hooks = {NULL, on_output, on_frame, on_garbled, on_box_ended};
    struct session *session = mem_alloc(sizeof *session);
    session->start = *start;
    session->ends_ms = start->age_ms == UNLIMITED ? UNLIMITED : clock_ms() + start->age_ms;
    struct session_parts *parts = session->parts = &session->start.parts;
    session->expiry = loop_timer(parts->events, on_expiry, session);
    session->wind_up = loop_timer(parts->events, on_wind_up, session);
    parts->gate = gate_new(on_activity, session);
    parts->supervisor = supervisor_new(parts->events, parts->box);
    parts->shared = shared_box_new(parts->box);
    parts->launcher = launcher_new(parts->supervisor, parts->box);
    session->processes = processes_new(parts);
    session->shells = shells_new(parts);
    parts->worker = worker_new(parts->events, parts->supervisor,
                               review_allows_python(parts->setup) && !parts->options->is_restored);
    parts->news = &session->news;
    parts->undo = undo_new(parts->events, parts->setup, parts->supervisor, parts->worker,
                           folder_marks_new(parts->workers, parts->setup, parts->box));
    parts->output = output_pipes_new(parts->events, parts->box);
    parts->inputs = kept_inputs_new();
    box_attach(parts->box, &hooks, session);
    on_activity(session);
    return session;
}

const char *session_why_ended(const struct session *session)
{
    return gate_why_closed(session->parts->gate);
}

const struct session_parts *session_parts(const struct session *session)
{
    return session->parts;
}

const char *session_id(const struct session *session)
{
    return session->parts->id;
}

struct policy *session_policy(const struct session *session)
{
    return session->parts->setup->policy;
}

json_t *session_metadata(const struct session *session)
{
    return session->parts->tags.metadata;
}

/* What a client needs in order to name its files, and to bound the processes that it starts. */
static json_t *describe_setting(const struct session_parts *parts)
{
    uint64_t timeout_ms = parts->setup->policy->limits.timeout_ms;
    uint64_t output = parts->setup->policy->limits.output_bytes;
    return json_pack("{so sb s{so? so?}}", "workspace",
                     codec_json_path(bytes_of(box_folders(parts->box)->workspace)), "has_work_dir",
                     parts->setup->layout.work_dir != NULL, "limits", "timeout",
                     timeout_ms == UNLIMITED ? NULL : json_real((double)timeout_ms / 1000),
                     "output", output == UNLIMITED ? NULL : json_integer((json_int_t)output));
}

json_t *session_describe(const struct session *session)
{
    const struct session_parts *parts = session->parts;
    const struct changeset *set = provision_changeset(box_provision(parts->box));
    json_t *description =
        json_pack("{so so ss so sb sI so sO}", "session_id", codec_json_string(parts->id),
                  "change_set", codec_json_string(set ? changeset_id(set) : NULL), "state",
                  "running", "isolation", pool_isolation(parts->pool, parts->box), "busy",
                  gate_is_busy(parts->gate), "steps", (json_int_t)session->steps, "marks",
                  undo_list_marks(parts->undo), "metadata", parts->tags.metadata);
    json_object_update_new(description, describe_setting(parts));
    return description;
}

int session_submit(struct session *session, const struct request *request,
                   const struct run_hooks *hooks, struct run **out, struct err *err)
{
    box_renew_secrets(session->parts->box);
    struct request whole = *request;
    whole.agent_id = request->agent_id ? request->agent_id : session->parts->agent_id;
    whole.caller = request->caller ? request->caller : session->parts->caller;
    session_keep_snapshot(session, NULL);
    session->has_run_code |= request->kind == REQUEST_RUN && !request->shell;
    if (request->shell)
        return shells_submit(session->shells, &whole, hooks, out, err);
    const struct session_parts *parts =
        request->kernel ? kernels_lend(session_kernels(session), request, err) : session->parts;
    if (!parts)
        return -EINVAL;
    int rc = step_submit(parts, session->steps + 1, &whole, hooks, out, err);
    session->steps += rc == 0;
    return rc;
}

struct errand *session_connect(struct session *session, uint16_t port, errand_done *done,
                               void *context)
{
    const struct session_parts *parts = session->parts;
    if (!session->ports)
        session->ports = ports_new(&(struct ports_owner){parts->pool, parts->box, parts->agent_id,
                                                         parts->id, .tags = parts->tags});
    on_activity(session);
    return ports_connect(session->ports, port, done, context);
}

void session_note_use(struct session *session)
{
    on_activity(session);
}

struct processes *session_processes(const struct session *session)
{
    return session->processes;
}

int session_start_process(struct session *session, const struct request *request,
                          struct pty_size terminal, struct session_reply reply, struct err *err)
{
    session_keep_snapshot(session, NULL);
    return processes_start(session->processes, request, terminal, reply, err);
}

struct kernels *session_kernels(struct session *session)
{
    if (!session->kernels)
        session->kernels = kernels_new(session->parts);
    return session->kernels;
}

int session_close_shell(struct session *session, const char *name, struct err *err)
{
    on_activity(session);
    session_keep_snapshot(session, NULL);
    return shells_close(session->shells, name, err);
}

int session_checkpoint(struct session *session, struct session_reply reply, struct err *err)
{
    session_keep_snapshot(session, NULL);
    return marks_checkpoint(session->parts, reply, err);
}

int session_rollback(struct session *session, const char *mark, struct session_reply reply,
                     struct err *err)
{
    session_keep_snapshot(session, NULL);
    return marks_rollback(session->parts, mark, reply, err);
}

void session_drop_mark(struct session *session, const char *name)
{
    if (name && !gate_is_busy(session->parts->gate))
        undo_drop_mark(session->parts->undo, name);
}

const char *session_attachment(const struct session *session)
{
    return session->parts->options->attachment;
}

int session_attach(struct session *session, const char *attachment, struct err *err)
{
    int rc = session_options_check_attachment(attachment, err);
    if (rc == 0)
        session_options_attach(session->parts->options, attachment);
    return rc;
}

bool session_is_overdue(const struct session *session)
{
    return session->is_overdue;
}

bool session_was_paused(const struct session *session)
{
    return session->ending == SESSION_PAUSED;
}

struct shells *session_shells(const struct session *session)
{
    return session->shells;
}

uint64_t session_count_steps(const struct session *session)
{
    return session->steps;
}

bool session_has_run_code(const struct session *session)
{
    return session->has_run_code;
}

void session_go_on_from(struct session *session, const struct snapshot_description *about)
{
    session->steps = about->steps;
    session->has_run_code = about->image.sum[0] || about->no_image;
    undo_count_from(session->parts->undo, about->marks);
    shells_inherit(session->shells, &about->shells);
}

void session_keep_snapshot(struct session *session, struct snapshot *snapshot)
{
    snapshot_release(session->snapshot);
    session->snapshot = snapshot ? snapshot_hold(snapshot) : NULL;
}

struct snapshot *session_kept_snapshot(const struct session *session)
{
    return session->snapshot;
}
