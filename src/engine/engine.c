#include "engine/engine.h"

#include "egress/proxy.h"
#include "engine/keeping.h"
#include "engine/paused.h"
#include "run/single.h"
#include "sandbox/keeper.h"
#include "session/sessions.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>

#define DEFAULT_SPARES 4
#define DEFAULT_IDLE_MS (10 * 60 * 1000)
/* Far more than there are processors, since some only wait, as for an interpreter to answer. */
#define WORKERS_MAX 32

struct engine {
    struct event_base *events;
    struct workers *workers;
    /* Apart from those, so that policies which are slow to plan hold up no run that has a pool. */
    struct workers *planners;
    struct pools *pools;
    struct runs *runs;
    struct sessions *sessions;
    struct change_calls *change_calls; /* NULL until the first */
    struct keeping keeping;            /* zeroed until the first call that needs it, */
    struct paused *paused;             /* and likewise */
    unsigned threads;
    bool closing;
};

void engine_helper_dispatch(int argc, char **argv)
{
    if (argc > 0 && strcmp(argv[0], KEEPER_PROCESS_NAME) == 0)
        keeper_main();
    if (argc > 0 && strcmp(argv[0], PROXY_PROCESS_NAME) == 0)
        exit(proxy_main(argc, argv, NULL));
}

/* Each sandbox takes a dozen descriptors, and a run may close a pipe that we are writing. */
static void prepare_process(void)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGCHLD, SIG_DFL);
}

static int start_keeping(struct engine *engine, struct err *err)
{
    if (engine->closing)
        return err_refuse(err, ERR_STOPPING, "the engine is stopping");
    if (engine->paused)
        return 0;
    /* Never with none: a sandbox writes its image only while the loop turns. */
    struct workers *workers = workers_new(engine->events, WORKERS_MAX);
    if (!workers)
        return err_sys(err, "prepare for worker threads");
    engine->keeping = (struct keeping){engine->events,  engine->sessions, pools_logs(engine->pools),
                                       engine->workers, workers,          part_memory_new()};
    engine->paused = paused_new(&engine->keeping);
    return 0;
}

static void stop_keeping(struct engine *engine)
{
    if (!engine->paused)
        return;
    workers_free(engine->keeping.workers);
    paused_free(engine->paused);
    part_memory_free(engine->keeping.verified);
}

static void on_session_idle(void *context, struct session *session)
{
    struct engine *engine = context;
    if (start_keeping(engine, NULL) == 0)
        paused_take_idle(engine->paused, session);
}

static void on_session_gone(void *context, const struct session_options *options,
                            enum session_end how)
{
    struct engine *engine = context;
    if (options->id && options->id_prefix && how != SESSION_PAUSED && how != SESSION_NOT_RESTORED)
        paused_store_forget(&engine->keeping, options);
}

int engine_new(struct event_base *events, const struct engine_options *options, struct engine **out,
               struct err *err)
{
    if (codec_init() < 0)
        return err_set(err, -EIO, "the kernel gives no random numbers");
    prepare_process();
    unsigned threads = options->warm ? WORKERS_MAX : 0;
    struct workers *workers = workers_new(events, threads);
    struct workers *planners = workers ? workers_new(events, threads) : NULL;
    if (!planners) {
        int rc = err_sys(err, "prepare for worker threads");
        workers_free(workers);
        return rc;
    }
    struct pools_options wanted = {options->warm,
                                   options->max_spares ? options->max_spares : DEFAULT_SPARES,
                                   options->idle_ms ? options->idle_ms : DEFAULT_IDLE_MS,
                                   options->warn,
                                   options->context,
                                   .log_workers = workers,
                                   .max_tasks = options->max_tasks};
    struct engine *engine = *out = mem_alloc(sizeof *engine);
    *engine = (struct engine){events, workers, planners, pools_new(events, planners, &wanted),
                              runs_new(events, workers, options->warm ? wanted.idle_ms : 0)};
    engine->threads = threads;
    engine->sessions =
        sessions_new(events, workers, engine->pools, engine->runs,
                     (struct sessions_hooks){on_session_idle, on_session_gone, engine});
    return 0;
}

static void turn_loop(const struct engine *engine)
{
    if (event_base_loop(engine->events, EVLOOP_ONCE) != 0)
        abort(); /* what we wait for would be left pointing at freed memory */
}

void engine_free(struct engine *engine)
{
    if (!engine)
        return;
    engine->closing = true;
    runs_cancel_all(engine->runs);
    sessions_end_all(engine->sessions);
    while (runs_count(engine->runs) || !sessions_are_gone(engine->sessions) ||
           pools_are_making(engine->pools) || change_calls_count(engine->change_calls) ||
           engine->keeping.calls)
        turn_loop(engine);
    stop_keeping(engine);
    change_calls_free(engine->change_calls);
    sessions_free(engine->sessions);
    runs_free(engine->runs);
    pools_free(engine->pools);
    workers_free(engine->workers);
    workers_free(engine->planners);
    free(engine);
}

static int check_open(const struct engine *engine, struct err *err)
{
    return engine->closing ? err_refuse(err, ERR_STOPPING, "the engine is stopping") : 0;
}

static void join_session(struct request *request)
{
    request->policy = session_policy(request->session);
    request->tags.session_metadata = session_metadata(request->session);
}

int engine_submit(struct engine *engine, const struct request *request,
                  const struct run_hooks *hooks, struct run **out, struct err *err)
{
    struct request whole = *request;
    if (request->session)
        join_session(&whole);
    int rc = check_open(engine, err);
    if (rc < 0 || (rc = request_check(&whole, err)) < 0)
        return rc;
    if (request->session)
        return session_submit(request->session, &whole, hooks, out, err);
    return single_submit(engine->events, engine->pools, engine->runs, &whole, hooks, out, err);
}

int engine_start_process(struct engine *engine, const struct request *request,
                         struct pty_size terminal, struct session_reply reply, struct err *err)
{
    struct request whole = *request;
    join_session(&whole);
    int rc = check_open(engine, err);
    if (rc < 0 || (rc = request_check(&whole, err)) < 0)
        return rc;
    return session_start_process(request->session, &whole, terminal, reply, err);
}

int engine_open_session(struct engine *engine, const struct session_options *options,
                        struct session_reply reply, struct err *err)
{
    int rc = check_open(engine, err);
    return rc < 0 ? rc : sessions_open(engine->sessions, options, reply, err);
}

struct session *engine_find_session(struct engine *engine, const char *tenant, const char *id,
                                    struct err *err)
{
    if (!paused_is_changing(engine->paused, tenant, id))
        return sessions_find(engine->sessions, tenant, id, err);
    err_refuse(err, ERR_STOPPING, "the session is being paused or resumed; call again");
    return NULL;
}

void engine_end_sessions(struct engine *engine, const char *tenant)
{
    sessions_end_tenant(engine->sessions, tenant);
}

int engine_fork_session(struct engine *engine, const struct forking_order *order,
                        struct session_reply reply, struct err *err)
{
    int rc = start_keeping(engine, err);
    return rc < 0 ? rc
                  : forking_start(engine->sessions, engine->keeping.workers, order, reply, err);
}

int engine_take_snapshot(struct engine *engine, struct session *session, const char *name,
                         struct session_reply reply, struct err *err)
{
    int rc = start_keeping(engine, err);
    return rc < 0 ? rc : snapshot_calls_take(&engine->keeping, session, name, reply, err);
}

int engine_snapshot_call(struct engine *engine, const struct snapshot_request *request,
                         struct session_reply reply, struct err *err)
{
    int rc = start_keeping(engine, err);
    return rc < 0 ? rc : snapshot_calls_start(&engine->keeping, request, reply, err);
}

int engine_session_call(struct engine *engine, const struct paused_request *request,
                        struct session_reply reply, struct err *err)
{
    int rc = start_keeping(engine, err);
    if (rc == 0)
        paused_start(engine->paused, request, reply);
    return rc;
}

bool engine_pause_sessions(struct engine *engine)
{
    return start_keeping(engine, NULL) < 0 || paused_take_all(engine->paused);
}

int engine_changes(struct engine *engine, const struct change_request *request,
                   struct session_reply reply, struct err *err)
{
    int rc = check_open(engine, err);
    if (rc < 0)
        return rc;
    if ((rc = tags_check(&request->tags, err)) < 0)
        return rc;
    if (!engine->change_calls)
        engine->change_calls =
            change_calls_new(engine->events, engine->threads, pools_logs(engine->pools));
    if (!engine->change_calls)
        return err_sys(err, "prepare for worker threads");
    change_calls_start(engine->change_calls, request, reply);
    return 0;
}

static void on_prepared(void *context, struct pool *pool, const struct err *err)
{
    AUTO_FREE struct session_reply *reply = context;
    struct err unmet;
    if (pool)
        err = pool_check_layers(pool, &unmet) < 0 ? &unmet : NULL;
    if (!err)
        pool_warm_up(pool);
    pool_release(pool);
    reply->done(reply->context, NULL, err);
}

void engine_prepare(struct engine *engine, const char *tenant, struct policy *policy,
                    struct session_reply reply)
{
    struct session_reply *kept = mem_alloc(sizeof reply);
    *kept = reply;
    pools_get(engine->pools, &(struct pool_order){tenant, policy},
              (struct pool_reply){on_prepared, kept});
}

struct trial {
    bool answered;
    struct pool *pool;
    struct err *err;
};

static void on_trial_pool(void *context, struct pool *pool, const struct err *err)
{
    struct trial *trial = context;
    trial->answered = true;
    if (!(trial->pool = pool))
        *trial->err = *err;
}

static int describe_new_box(const struct engine *engine, struct pool *pool, json_t **isolation,
                            struct err *err)
{
    struct box *box;
    int rc = pool_take_trial(pool, false, &box, err);
    if (rc < 0)
        return rc;
    const struct box_state *state = box_state(box);
    while (!state->ready && !state->ended)
        turn_loop(engine);
    json_auto_t *confirmed = pool_isolation(pool, box);
    if (state->failed)
        rc = err_set(err, -EIO, "can't build a sandbox: %s", state->why.text);
    else
        *isolation = json_deep_copy(confirmed);
    box_free(box);
    return rc;
}

int engine_describe(struct engine *engine, struct policy *policy, json_t **isolation,
                    struct err *err)
{
    struct trial trial = {.err = err};
    pools_get(engine->pools, &(struct pool_order){.policy = policy, .is_offline = true},
              (struct pool_reply){on_trial_pool, &trial});
    while (!trial.answered)
        turn_loop(engine);
    int rc = trial.pool ? describe_new_box(engine, trial.pool, isolation, err) : -EIO;
    const char *refusal = pools_namespaces_refusal(engine->pools);
    if (rc == 0 && refusal)
        json_object_set_new(*isolation, "namespaces_error", codec_json_string(refusal));
    pool_release(trial.pool);
    return rc;
}

void engine_rotate(struct engine *engine)
{
    pools_rotate(engine->pools);
}

uint64_t engine_cpu_us(const struct engine *engine, const char *tenant)
{
    return runs_cpu_us(engine->runs, tenant);
}

struct engine_stats engine_stats(const struct engine *engine)
{
    return (struct engine_stats){runs_count(engine->runs), pools_count_spares(engine->pools),
                                 pools_count_templates(engine->pools),
                                 sessions_count_open(engine->sessions)};
}
