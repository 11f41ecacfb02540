/* A session's life, and the loop that moves its task along. */
#include "session/state.h"

#include "audit/open_logs.h"
#include "base/clock.h"
#include "base/path.h"
#include "egress/egress.h"
#include "io/writer.h"
#include "run/guest_messages.h"

#include <string.h>

#define OPEN_MS 60000

struct sessions {
    TAILQ_HEAD(, session) all;
};

static void session_free(struct session *session)
{
    TAILQ_REMOVE(&session->engine->sessions->all, session, entry);
    session_clear_task(session);
    for (size_t i = 0; i < session->mark_count; i++)
        peer_free(session->marks[i].fork);
    peer_free(session->worker);
    link_free(session->supervisor);
    taps_free(session);
    sandbox_free(session->sandbox);
    pool_restock_soon(session->engine);
    pool_release(session->pool);
    policy_release(session->policy);
    engine_drop_event(&session->wake);
    engine_drop_event(&session->alarm);
    engine_drop_event(&session->expiry);
    capture_free(&session->backlog[STREAM_STDOUT]);
    capture_free(&session->backlog[STREAM_STDERR]);
    strlist_free(&session->env);
    strlist_free(&session->inherited);
    free(session->id);
    free(session->tenant);
    free(session->agent_id);
    free(session->caller);
    free(session);
}

void session_clear_task(struct session *session)
{
    struct task *task = &session->task;
    peer_free(task->fresh.fork);
    peer_free(task->runner);
    free(task->script);
    free(task->script_folder);
    writer_free(task->input);
    buf_free(&task->answer);
    strlist_free(&task->warnings);
    *task = (struct task){0};
    event_del(session->alarm);
    session_touch(session);
}

void session_answer(struct session *session, json_t *answer)
{
    struct session_reply reply = session->task.reply;
    struct err err = session->task.err;
    int code = session->task.code;
    session_clear_task(session);
    reply.done(reply.context, code, code ? NULL : answer, &err);
    json_decref(answer);
}

/* What background processes did on the network since the last step is in no step's record. */
static void record_late_traffic(const struct session *session)
{
    const struct sandbox *sandbox = session->sandbox;
    if (!sandbox || !sandbox->egress)
        return;
    json_auto_t *denials = json_array();
    json_auto_t *network = egress_collect(sandbox->egress, denials);
    if (!json_array_size(network))
        return;
    char uuid[CODEC_UUID_SIZE];
    codec_uuid(uuid);
    struct audit_request entry = {
        .request_id = uuid,
        .agent_id = session->agent_id,
        .tenant = session->tenant,
        .session_id = session->id,
        .language = AUDIT_SESSION_END,
        .policy_hash = session->policy->hash,
        .code = bytes_of(session->id),
    };
    json_auto_t *result = json_pack("{ss sO sO}", "status", "ok", "denials", denials, "isolation",
                                    session->pool->isolation[sandbox->warm]);
    struct audit_outcome outcome = {.result = result, .network = network};
    audit_note(session->pool->ledger->audit, &entry, &outcome);
}

static void wind_up(struct session *session)
{
    struct task *task = &session->task;
    const struct sandbox *sandbox = session->sandbox;
    bool asked = mem_take(&task->stage) && session->closed;
    session->closed = true;
    if (task->run) {
        step_abandon(session);
    } else if (task->reply.done) {
        if (sandbox && sandbox->failure)
            task->code = err_set(&task->err, -EIO, "can't build a sandbox: %s", sandbox->why.text);
        else if (!task->code)
            task->code = err_set(&task->err, -ECANCELED, "the session %s",
                                 asked ? "was closed" : "has ended, since its sandbox did");
        session_answer(session, NULL);
    }
    record_late_traffic(session);
    session_free(session);
}

static bool is_over(const struct session *session)
{
    /* A step is answered only once nothing of it can change a host folder any more. */
    return !session->sandbox || session->sandbox->ended || (session->closed && !session->task.run);
}

static void on_wake(int fd, short what, void *context)
{
    (void)fd, (void)what;
    struct session *session = context;
    struct task *task = &session->task;
    while (task->stage && !session->closed && !is_over(session)) {
        bool first = !task->stage_begun, last = !task->stage[1];
        task->stage_begun = true;
        /* The last stage ends the task, and its caller may have begun another. */
        if (!(*task->stage)(session, first) || last)
            break;
        event_del(session->alarm);
        task->stage++;
        task->stage_begun = false;
        task->alarms = 0;
    }
    if (is_over(session))
        wind_up(session);
}

void session_wake(struct session *session)
{
    event_active(session->wake, EV_WRITE, 0);
}

static void on_alarm(int fd, short what, void *context)
{
    (void)fd, (void)what;
    struct session *session = context;
    session->task.alarms++;
    session_wake(session);
}

int session_check_idle(const struct session *session, struct err *err)
{
    if (session->closed)
        return err_set(err, -ENOENT, "the session has ended");
    return session->task.stage ? err_set(err, -EBUSY, "the session is busy with another call") : 0;
}

void session_touch(struct session *session)
{
    uint64_t now = clock_ms(), left = session->ends_ms > now ? session->ends_ms - now : 0;
    if (!session->task.stage && session->idle_ms < left)
        engine_set_timer(session->expiry, session->idle_ms);
    else if (session->ends_ms != UNLIMITED)
        engine_set_timer(session->expiry, left);
    else
        event_del(session->expiry);
}

void session_begin(struct session *session, stage_function *const *stages)
{
    session->task.stage = stages;
    session_touch(session);
    session_wake(session);
}

void session_close(struct session *session)
{
    session->closed = true;
    if (session->task.run) {
        run_cancel(session->task.run);
        sandbox_stop(session->sandbox);
    }
    session_wake(session);
}

static void on_expiry(int fd, short what, void *context)
{
    (void)fd, (void)what;
    session_close(context);
}

static void on_output(struct sandbox *sandbox, void *context, enum stream stream, struct bytes data)
{
    (void)sandbox;
    struct session *session = context;
    struct run *run = session->task.ran ? session->task.run : NULL;
    if (run && step_uses_worker(run))
        run_take_output(run, stream, data);
    else
        capture_add(&session->backlog[stream], data);
}

static void on_frame(struct sandbox *sandbox, void *context, const struct frame *frame)
{
    struct session *session = context;
    /* The channel can be taken only once, however many frames came in the same read. */
    if (!session->supervisor && bytes_equal(frame->type, "opened"))
        supervisor_connect(session, sandbox_take_channel(sandbox));
    session_wake(session);
}

static void on_change(struct sandbox *sandbox, void *context)
{
    (void)sandbox;
    session_wake(context);
}

static void on_ended(struct sandbox *sandbox, void *context);

static int take_sandbox(struct session *session, bool may_be_warm, struct err *err)
{
    static const struct sandbox_hooks hooks = {on_change, on_output, on_frame, .ended = on_ended};
    int rc = pool_take(session->pool, may_be_warm, bytes_of(""), &session->sandbox, err);
    if (rc == 0)
        sandbox_attach(session->sandbox, &hooks, session);
    return rc;
}

static bool await_sandbox(struct session *session, bool first)
{
    (void)first;
    return session->sandbox->ready;
}

/* The folders that a rollback restores. Under a private root, a grant can put the host's own folder
 * in the place of one. */
static void add_undo_roots(const struct sandbox *sandbox, struct buf *frames)
{
    const struct layout *layout = &sandbox->pool->layout;
    bool mounts = sandbox->plan.settings.level == LEVEL_NAMESPACES;
    const char *own[] = {sandbox->temp, layout->work_dir ? NULL : sandbox->workspace};
    for (size_t i = 0; i < COUNT_OF(own); i++)
        if (own[i] && !(mounts && path_holder(&layout->writable, own[i])))
            frame_add_text(frames, "undo_root", own[i]);
}

static void brief(struct session *session)
{
    struct sandbox *sandbox = session->sandbox;
    const struct strlist *inherited = session->inherits ? &session->inherited : NULL;
    uint64_t disk = session->policy->limits.disk_bytes;
    AUTO_BRIEFING briefing = briefing_new(sandbox, &session->env, inherited);
    AUTO_BUF frames = buf_with_max(ENGINE_CODE_MAX);
    briefing_add_runner(&briefing, sandbox, &frames);
    size_t mark = frame_begin(&frames, "session");
    frame_add_text(&frames, "path0", sandbox->workspace);
    add_undo_roots(sandbox, &frames);
    frame_add_number(&frames, "brokered", sandbox->plan.settings.level == LEVEL_LANDLOCK);
    frame_add_number(&frames, "disk", disk == UNLIMITED ? INT64_MAX : (int64_t)disk);
    briefing_add_variables(&briefing, &frames);
    briefing_add_validator(session->policy, false, &frames);
    frame_end(&frames, mark);
    sandbox_send(sandbox, buf_bytes(&frames));
    sandbox_give_input(sandbox, bytes_of(""), false);
    sandbox_watch(sandbox, workspace_now());
    sandbox_read_output(sandbox, true);
}

static bool await_supervisor(struct session *session, bool first)
{
    struct task *task = &session->task;
    if (first && sandbox_open_network(session->sandbox, &task->err) < 0)
        task->code = -EIO;
    else if (task->alarms)
        task->code = err_set(&task->err, -EIO, "the interpreter took too long to start");
    else if (first)
        brief(session);
    if (first)
        engine_set_timer(session->alarm, OPEN_MS);
    session->closed |= task->code != 0;
    return session->supervisor != NULL;
}

static bool finish_opening(struct session *session, bool first)
{
    (void)first;
    worker_order(session);
    session->task.stage = NULL;
    session_answer(session, session_describe(session));
    return true;
}

static stage_function *const opening[] = {await_sandbox, await_supervisor, finish_opening, NULL};

static void on_ended(struct sandbox *sandbox, void *context)
{
    struct session *session = context;
    struct task *task = &session->task;
    session_wake(session);
    if (session->supervisor || session->closed)
        return;
    if (!sandbox->warm) {
        const struct buf *errors = &session->backlog[STREAM_STDERR].head;
        task->code =
            err_set(&task->err, -EIO, "the interpreter did not start: %.600s", buf_text(errors));
        return;
    }
    /* A fork that died before it saw any code can be replaced. */
    sandbox_free(mem_take(&session->sandbox));
    task->code = take_sandbox(session, false, &task->err);
    task->stage = opening;
    task->stage_begun = false;
}

static uint64_t or_default(uint64_t bound, uint64_t fallback)
{
    return bound ? bound : fallback;
}

static struct session *session_new(struct engine *engine, const struct session_options *options)
{
    char uuid[CODEC_UUID_SIZE];
    codec_uuid(uuid);
    uint64_t age_ms = or_default(options->age_ms, SESSION_DEFAULT_AGE_MS);
    struct session *session = mem_alloc(sizeof *session);
    *session = (struct session){
        .engine = engine,
        .id = mem_printf("%s%s", options->id_prefix ? options->id_prefix : "", uuid),
        .tenant = mem_strdup(options->tenant),
        .agent_id = mem_strdup(options->agent_id),
        .caller = mem_strdup(options->caller),
        .policy = policy_hold(options->policy),
        .inherits = options->inherited != NULL,
        .idle_ms = or_default(options->idle_ms, SESSION_DEFAULT_IDLE_MS),
        .ends_ms = age_ms == UNLIMITED ? UNLIMITED : clock_ms() + age_ms,
        .backlog = {capture_new(MIB), capture_new(MIB)},
        .wake = engine_event(engine, -1, 0, on_wake, session),
        .alarm = engine_event(engine, -1, 0, on_alarm, session),
        .expiry = engine_event(engine, -1, 0, on_expiry, session),
    };
    strlist_add_all(&session->env, &options->env);
    if (options->inherited)
        strlist_add_all(&session->inherited, options->inherited);
    TAILQ_INIT(&session->taps);
    TAILQ_INSERT_TAIL(&engine->sessions->all, session, entry);
    return session;
}

static int check_options(struct engine *engine, const struct session_options *options,
                         struct err *err)
{
    uint64_t count = 0, most = or_default(options->max_sessions, SESSION_DEFAULT_MAX);
    const struct session *other;
    TAILQ_FOREACH (other, &engine->sessions->all, entry)
        count += !other->closed && engine_same_name(other->tenant, options->tenant);
    if (engine->closing)
        return err_set(err, -ESHUTDOWN, "the engine is stopping");
    if (count >= most)
        return err_set(err, -EAGAIN, "%lu sessions are open, the most there may be; close one",
                       (unsigned long)count);
    if (options->policy->limits.processes < 2)
        return err_set(err, -EINVAL, "a session needs limits.processes of at least 2");
    if (options->agent_id && strlen(options->agent_id) > ENGINE_AGENT_ID_MAX)
        return err_set(err, -EINVAL, "agent_id: longer than %d bytes", ENGINE_AGENT_ID_MAX);
    return run_check_variables(options->policy, &options->env, err);
}

int session_open(struct engine *engine, const struct session_options *options,
                 struct session_reply reply, struct err *err)
{
    if (!engine->sessions) {
        engine->sessions = mem_alloc(sizeof *engine->sessions);
        TAILQ_INIT(&engine->sessions->all);
    }
    struct pool *pool;
    struct pool_order order = {options->tenant, options->policy, options->inherited,
                               .persistent = true};
    int rc = check_options(engine, options, err);
    if (rc < 0 || (rc = pool_get(engine, &order, &pool, err)) < 0)
        return rc;
    struct session *session = session_new(engine, options);
    session->pool = pool;
    if (!pool->interpreter)
        rc = err_set(err, -EINVAL, "%s", pool->no_interpreter.text);
    else if (!run_is_listed(pool, "python3"))
        rc = err_set(err, -EPERM, "a session needs python3 in allowed_commands");
    else
        rc = take_sandbox(session, briefing_suits_template(&options->env), err);
    if (rc < 0) {
        session_free(session);
        return rc;
    }
    session->task.reply = reply;
    session_begin(session, opening);
    return 0;
}

struct session *session_find(struct engine *engine, const char *tenant, const char *id)
{
    struct session *session = engine->sessions ? TAILQ_FIRST(&engine->sessions->all) : NULL;
    for (; session; session = TAILQ_NEXT(session, entry))
        if (session->supervisor && !session->closed && strcmp(session->id, id) == 0 &&
            engine_same_name(session->tenant, tenant))
            break;
    return session;
}

void session_close_tenant(struct engine *engine, const char *tenant)
{
    struct session *session = engine->sessions ? TAILQ_FIRST(&engine->sessions->all) : NULL;
    for (; session; session = TAILQ_NEXT(session, entry))
        if (engine_same_name(session->tenant, tenant))
            session_close(session);
}

const char *session_id(const struct session *session)
{
    return session->id;
}

struct policy *session_policy(const struct session *session)
{
    return session->policy;
}

json_t *session_describe(const struct session *session)
{
    json_t *marks = json_array();
    for (size_t i = 0; i < session->mark_count; i++)
        json_array_append_new(marks, json_string(session->marks[i].name));
    return json_pack("{so sO sb sI so}", "session_id", codec_json_string(session->id), "isolation",
                     session->pool->isolation[session->sandbox->warm], "busy",
                     session->task.stage != NULL, "steps", (json_int_t)session->steps, "marks",
                     marks);
}

unsigned sessions_count(const struct sessions *sessions)
{
    unsigned count = 0;
    const struct session *session;
    TAILQ_FOREACH (session, &sessions->all, entry)
        count += !session->closed;
    return count;
}

void sessions_free(struct sessions *sessions)
{
    while (!TAILQ_EMPTY(&sessions->all)) {
        TAILQ_FIRST(&sessions->all)->closed = true;
        wind_up(TAILQ_FIRST(&sessions->all));
    }
    free(sessions);
}
