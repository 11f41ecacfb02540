#include "service/service.h"

#include "base/text.h"
#include "io/loop.h"
#include "service/capacity.h"
#include "service/preparation.h"

#include <sodium.h>
#include <string.h>

#define WORKERS 4

struct service {
    struct service_options options;
    struct config config;
    struct tenant_commons commons;
    struct workers *workers;
    /* One that a reload drops stays here, for the sake of its last runs. */
    struct tenant **tenants;
    size_t tenant_count;

    struct event *rotation;
    uint64_t runs_since_rotation;
    uint64_t rotations;
    bool rotating;
    bool rotate_again; /* it was asked for meanwhile */
    struct config next;
    bool reload_failed;
    bool closed;
};

static struct tenant *find_tenant(const struct service *service, const char *name)
{
    for (size_t i = 0; i < service->tenant_count; i++)
        if (text_same(tenant_name(service->tenants[i]), name))
            return service->tenants[i];
    return NULL;
}

static const struct tenant_config *find_config(const struct config *config, const char *name)
{
    for (size_t i = 0; i < config->tenant_count; i++)
        if (text_same(config->tenants[i].name, name))
            return &config->tenants[i];
    return NULL;
}

/* Those that stay keep their queues and counts. */
static void update_tenants(struct service *service)
{
    const struct config *config = &service->config;
    for (size_t i = 0; i < service->tenant_count; i++)
        tenant_configure(service->tenants[i],
                         find_config(config, tenant_name(service->tenants[i])));
    for (size_t i = 0; i < config->tenant_count; i++) {
        if (find_tenant(service, config->tenants[i].name))
            continue;
        service->tenants =
            mem_resize(service->tenants, service->tenant_count + 1, sizeof(struct tenant *));
        service->tenants[service->tenant_count++] =
            tenant_new(&service->commons, &config->tenants[i]);
    }
}

static int check_reload(const struct config *now, const struct config *next, struct err *err)
{
    if (next->has_tokens != now->has_tokens)
        return err_set(err, -EINVAL, "going from tenants to none, or back, takes a restart");
    if (next->socket_mode != now->socket_mode || next->max_spares != now->max_spares ||
        next->spare_idle_ms != now->spare_idle_ms)
        err_log("server.socket_mode, max_spares and spare_idle change only at a restart");
    return 0;
}

static void plan_rotation(struct service *service)
{
    service->runs_since_rotation = 0;
    event_del(service->rotation);
    if (service->config.rotate.after_ms != UNLIMITED)
        loop_set_timer(service->rotation, service->config.rotate.after_ms);
}

/* A rotation reads the configuration, tries it, puts it in force, and replaces the pools. */

static void on_rotated(void *context, const struct err *err)
{
    struct service *service = context;
    if (err)
        err_log("%s", err->text);
    service->rotating = false;
    service->rotations++;
    plan_rotation(service);
    if (service->rotate_again)
        loop_wake(service->rotation);
}

static void ignore_answer(void *context, json_t *answer, const struct err *err)
{
    (void)context, (void)answer, (void)err;
}

/* A listing removes them, and a tenant that has gone quiet asks for none. */
static void remove_expired_sessions(const struct service *service)
{
    for (size_t i = 0; i < service->tenant_count; i++)
        if (tenant_policy(service->tenants[i]))
            tenant_session_call(service->tenants[i], (struct paused_request){PAUSED_LIST},
                                (struct session_reply){ignore_answer}, NULL);
}

static void replace_pools(struct service *service)
{
    remove_expired_sessions(service);
    policies_forget(service->commons.policies);
    engine_rotate(service->commons.engine);
    preparation_start(service->commons.engine, &service->config, on_rotated, service);
    jobs_dispatch(service->commons.jobs);
}

static void on_next_tried(void *context, const struct err *err)
{
    struct service *service = context;
    service->reload_failed = err != NULL;
    if (err)
        err_log("keeping the old configuration: %s", err->text);
    if (err || service->closed) {
        config_free(&service->next);
    } else {
        config_free(&service->config);
        service->config = service->next;
        update_tenants(service);
        if (service->options.reloaded)
            service->options.reloaded(service->options.context);
    }
    if (!service->closed)
        replace_pools(service);
}

static void on_next_unread(struct service *service, const struct err *err)
{
    service->next = (struct config){0};
    on_next_tried(service, err);
}

void service_rotate(struct service *service)
{
    struct err err;
    service->rotate_again = service->rotating;
    if (service->closed || service->rotating)
        return;
    service->rotating = true;
    service->runs_since_rotation = 0;
    service->next = (struct config){0};
    if (!service->options.reload)
        replace_pools(service);
    else if (service->options.reload(service->options.context, &service->next, &err) < 0)
        on_next_unread(service, &err);
    else if (check_reload(&service->config, &service->next, &err) < 0)
        on_next_tried(service, &err);
    else
        preparation_start(service->commons.engine, &service->next, on_next_tried, service);
}

struct first_preparation {
    bool over;
    int rc;
    struct err *err;
};

static void on_first_prepared(void *context, const struct err *err)
{
    struct first_preparation *first = context;
    first->over = true;
    if (err)
        first->rc = err_refuse(first->err, err->kind, "%s", err->text);
}

/* Nobody is being served yet, so we can turn the loop and wait. */
static int prepare_first(struct service *service, struct err *err)
{
    struct first_preparation first = {.err = err};
    preparation_start(service->commons.engine, &service->config, on_first_prepared, &first);
    while (!first.over)
        event_base_loop(service->options.events, EVLOOP_ONCE);
    return first.rc;
}

static void on_rotation(int fd, short what, void *service)
{
    (void)fd, (void)what;
    service_rotate(service);
}

static void on_run_ended(void *context)
{
    struct service *service = context;
    if (++service->runs_since_rotation >= service->config.rotate.runs)
        loop_wake(service->rotation);
}

int service_new(const struct service_options *options, struct config *config, struct service **out,
                struct err *err)
{
    struct engine *engine;
    struct engine_options engine_options = {.warm = true,
                                            .max_spares = (unsigned)config->max_spares,
                                            .idle_ms = config->spare_idle_ms,
                                            .max_tasks = capacity_tasks()};
    struct workers *workers = workers_new(options->events, WORKERS);
    int rc = workers ? engine_new(options->events, &engine_options, &engine, err)
                     : err_sys(err, "can't make worker threads");
    if (rc != 0) {
        workers_free(workers);
        config_free(config);
        return rc;
    }
    struct service *service = mem_alloc(sizeof *service);
    service->options = *options;
    service->config = *config;
    service->workers = workers;
    struct jobs *jobs = jobs_new(
        &(struct jobs_options){options->events, engine, &service->config, on_run_ended, service});
    service->commons = (struct tenant_commons){&service->config, engine, jobs, policies_new()};
    service->rotation = loop_timer(options->events, on_rotation, service);
    update_tenants(service);
    rc = prepare_first(service, err);
    if (rc < 0) {
        service_stop(service);
        service_free(service);
        return rc;
    }
    plan_rotation(service); /* only now, since a rotation calls our owner */
    *out = service;
    return 0;
}

void service_close(struct service *service)
{
    service->closed = true;
    jobs_close(service->commons.jobs);
}

bool service_pause_sessions(struct service *service)
{
    jobs_cancel_queued(service->commons.jobs);
    return engine_pause_sessions(service->commons.engine);
}

void service_stop(struct service *service)
{
    service_close(service);
    workers_finish(service->workers); /* what is being parsed still needs the engine */
    jobs_cancel_queued(service->commons.jobs);
    engine_free(service->commons.engine);
    workers_finish(service->workers);
}

void service_free(struct service *service)
{
    workers_free(service->workers);
    loop_drop(&service->rotation);
    jobs_free(service->commons.jobs);
    policies_free(service->commons.policies);
    for (size_t i = 0; i < service->tenant_count; i++)
        tenant_free(service->tenants[i]);
    free(service->tenants);
    config_free(&service->config);
    free(service);
}

const struct config *service_config(const struct service *service)
{
    return &service->config;
}

struct workers *service_workers(const struct service *service)
{
    return service->workers;
}

bool service_is_idle(const struct service *service)
{
    return jobs_are_done(service->commons.jobs);
}

void service_write_metrics(const struct service *service, struct buf *text)
{
    AUTO_FREE struct metrics_of_tenant *rows = mem_alloc(service->tenant_count * sizeof *rows);
    size_t count = 0;
    for (size_t i = 0; i < service->tenant_count; i++) {
        const struct tenant *tenant = service->tenants[i];
        if (!tenant_is_removed(tenant))
            rows[count++] = (struct metrics_of_tenant){
                tenant_name(tenant), tenant_metrics(tenant),
                engine_cpu_us(service->commons.engine, tenant_name(tenant))};
    }
    metrics_write_tenants(text, rows, count);

    struct engine_stats engine = engine_stats(service->commons.engine);
    const struct metrics_figure figures[] = {
        {"fumehood_spares", "gauge", engine.spares, "Sandboxes that wait for a run."},
        {"fumehood_templates", "gauge", engine.templates, "Interpreters kept warm."},
        {"fumehood_sessions", "gauge", engine.sessions, "Open sessions."},
        {"fumehood_processors", "gauge", jobs_processors(service->commons.jobs),
         "Processors that runs are admitted by."},
        {"fumehood_rotations_total", "counter", service->rotations,
         "Times that templates and pools were replaced."},
        {"fumehood_config_reload_failed", "gauge", service->reload_failed,
         "1 if the last reload failed, so that an older configuration is in force."},
    };
    metrics_write_figures(text, figures, COUNT_OF(figures));
    metrics_write_process(text);
}

struct tenant *service_tenant(const struct service *service, const char *name)
{
    struct tenant *tenant = find_tenant(service, name);
    return tenant && !tenant_is_removed(tenant) ? tenant : NULL;
}

/* Every hash is compared in full, so the time taken says nothing of which came close. */
static bool has_hash(const struct strlist *hashes, const char *hash)
{
    bool found = false;
    for (size_t i = 0; i < hashes->count; i++)
        found |= sodium_memcmp(hashes->items[i], hash, CODEC_SHA256_SIZE - 1) == 0;
    return found;
}

struct tenant *service_authenticate(const struct service *service, const char *token)
{
    const struct config *config = &service->config;
    if (!config->has_tokens)
        return service_tenant(service, NULL);
    if (!token)
        return NULL;
    char hash[CODEC_SHA256_SIZE];
    codec_sha256(hash, bytes_of(token));
    const char *name = NULL;
    for (size_t i = 0; i < config->tenant_count; i++)
        if (has_hash(&config->tenants[i].token_hashes, hash))
            name = config->tenants[i].name;
    return name ? service_tenant(service, name) : NULL;
}

bool service_shows_metrics_to(const struct service *service, const char *token)
{
    const struct strlist *hashes = &service->config.metrics_token_hashes;
    char hash[CODEC_SHA256_SIZE];
    if (!hashes->count || !token)
        return !hashes->count;
    codec_sha256(hash, bytes_of(token));
    return has_hash(hashes, hash);
}
