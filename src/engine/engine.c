#include "engine/engine.h"

#include "base/clock.h"
#include "base/fd.h"
#include "egress/proxy.h"
#include "run/run.h"
#include "sandbox/keeper.h"

#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

#define DEFAULT_SPARES 4
#define DEFAULT_IDLE_MS (10 * 60 * 1000)

void engine_helper_dispatch(int argc, char **argv)
{
    if (argc > 0 && strcmp(argv[0], KEEPER_PROCESS_NAME) == 0)
        keeper_main();
    if (argc > 0 && strcmp(argv[0], PROXY_PROCESS_NAME) == 0)
        exit(proxy_main(argc, argv));
}

void engine_warn(struct engine *engine, const char *format, ...)
{
    char text[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    if (engine->options.warn)
        engine->options.warn(engine->options.context, text);
    else
        err_log("%s", text);
}

bool engine_same_name(const char *one, const char *other)
{
    return one && other ? strcmp(one, other) == 0 : one == other;
}

struct event *engine_event(struct engine *engine, int fd, short what, event_callback_fn callback,
                           void *context)
{
    struct event *event = event_new(engine->events, fd, what, callback, context);
    if (!event)
        abort();
    return event;
}

void engine_drop_event(struct event **event)
{
    if (*event)
        event_free(mem_take(event));
}

void engine_close_event(struct event **event)
{
    int fd = *event ? event_get_fd(*event) : -1;
    engine_drop_event(event);
    fd_close(&fd);
}

void engine_set_timer(struct event *timer, uint64_t ms)
{
    struct timeval interval = clock_interval(ms);
    event_add(timer, &interval);
}

static void on_restock(int fd, short what, void *context)
{
    (void)fd, (void)what;
    pool_restock_all(context);
}

static void on_tidy(int fd, short what, void *context)
{
    (void)fd, (void)what;
    struct engine *engine = context;
    pool_retire_idle(engine, engine->options.idle_ms);
    zone_retire_idle(engine, engine->options.idle_ms);
    pool_restock_all(engine);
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

int engine_new(struct event_base *events, const struct engine_options *options, struct engine **out,
               struct err *err)
{
    if (codec_init() < 0)
        return err_set(err, -EIO, "the kernel gives no random numbers");
    prepare_process();
    struct engine *engine = mem_alloc(sizeof *engine);
    engine->events = events;
    engine->options = *options;
    engine->options.max_spares = options->max_spares ? options->max_spares : DEFAULT_SPARES;
    engine->options.idle_ms = options->idle_ms ? options->idle_ms : DEFAULT_IDLE_MS;
    TAILQ_INIT(&engine->ledgers);
    TAILQ_INIT(&engine->zones);
    TAILQ_INIT(&engine->pools);
    TAILQ_INIT(&engine->sandboxes);
    TAILQ_INIT(&engine->runs);
    engine->restock = engine_event(engine, -1, 0, on_restock, engine);
    engine->tidy = engine_event(engine, -1, EV_PERSIST, on_tidy, engine);
    if (options->warm && engine->options.idle_ms != UNLIMITED)
        engine_set_timer(engine->tidy, engine->options.idle_ms / IDLE_STEPS + 1);
    host_probe(&engine->host);
    engine->early_keeper_fd = -1;
    if (!options->warm)
        keeper_start(&engine->early_keeper_fd, &engine->early_keeper, NULL);
    *out = engine;
    return 0;
}

void engine_free(struct engine *engine)
{
    if (!engine)
        return;
    engine->closing = true;
    while (!TAILQ_EMPTY(&engine->runs)) {
        struct run *run = TAILQ_FIRST(&engine->runs);
        run_cancel(run);
        if (run->sandbox && run->sandbox->ready)
            sandbox_drain(run->sandbox);
        run_finish(run);
    }
    if (engine->sessions)
        sessions_free(engine->sessions);
    pool_retire_idle(engine, 0);
    sandbox_abandon_all(engine);
    zone_end_all(engine);
    interpreters_forget(&engine->interpreters);
    engine_drop_event(&engine->restock);
    engine_drop_event(&engine->tidy);
    free(engine);
}

int engine_submit(struct engine *engine, const struct request *request,
                  const struct run_hooks *hooks, struct run **out, struct err *err)
{
    if (engine->closing)
        return err_set(err, -ESHUTDOWN, "the engine is stopping");
    if (request->session)
        return session_submit(engine, request, hooks, out, err);
    int rc = run_admit(engine, request, hooks, NULL, out, err);
    if (rc < 0)
        return rc;
    if (run_is_decided(*out))
        run_finish_soon(*out);
    else
        single_start(*out);
    return 0;
}

int engine_prepare(struct engine *engine, const char *tenant, struct policy *policy,
                   struct err *err)
{
    struct pool *pool;
    int rc = pool_get(engine, &(struct pool_order){tenant, policy}, &pool, err);
    if (rc < 0)
        return rc;
    pool_warm_up(pool);
    pool_release(pool);
    return 0;
}

int engine_describe(struct engine *engine, struct policy *policy, json_t **isolation,
                    struct err *err)
{
    struct pool *pool;
    int rc =
        pool_get(engine, &(struct pool_order){.policy = policy, .unchecked = true}, &pool, err);
    if (rc < 0)
        return rc;
    struct sandbox *trial = NULL;
    if ((rc = pool_take(pool, false, bytes_of(""), &trial, err)) < 0 ||
        (rc = sandbox_await(trial, err)) < 0) {
        sandbox_free(trial);
        pool_release(pool);
        return err_wrap(err, rc, "can't build a sandbox");
    }
    json_auto_t *confirmed = sandbox_isolation(trial);
    sandbox_free(trial);
    *isolation = json_deep_copy(confirmed);
    if (engine->namespaces_fail)
        json_object_set_new(*isolation, "namespaces_error",
                            codec_json_string(engine->namespaces.text));
    pool_release(pool);
    return 0;
}

void engine_rotate(struct engine *engine)
{
    ledger_retire_all(engine);
    pool_retire_idle(engine, 0);
    zone_retire_idle(engine, 0);
}

struct engine_stats engine_stats(const struct engine *engine)
{
    struct engine_stats stats = {.spares = engine->spares};
    const struct run *run;
    const struct zone *zone;
    const struct template *template;
    TAILQ_FOREACH (run, &engine->runs, link)
        stats.running++;
    TAILQ_FOREACH (zone, &engine->zones, link)
        TAILQ_FOREACH (template, &zone->templates, link)
            stats.templates += template->state == TEMPLATE_READY;
    stats.sessions = engine->sessions ? sessions_count(engine->sessions) : 0;
    return stats;
}
