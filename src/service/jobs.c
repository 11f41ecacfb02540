#include "service/jobs.h"

#include "base/clock.h"
#include "server/state.h"
#include "session/session.h"

#include <inttypes.h>

#define MINUTE_MS 60000.0

struct job {
    TAILQ_ENTRY(job) link;
    struct tenant *tenant;
    struct request request;
    struct job_hooks hooks;
    char *session_id; /* of a queued step: the session may end while it waits */
    struct run *run;  /* NULL while it is queued */
    uint64_t since_us;
};

static void job_free(struct job *job)
{
    policy_release(job->request.policy);
    free(job->session_id);
    free(job);
}

static void wake_dispatch(struct server *server)
{
    event_active(server->dispatch, EV_TIMEOUT, 0);
}

static bool has_room(const struct tenant *tenant)
{
    return tenant->running < tenant->quota.max_concurrent &&
           tenant->server->running < tenant->server->config.max_concurrent;
}

static bool any_queued(const struct server *server)
{
    for (const struct tenant *tenant = server->tenants; tenant; tenant = tenant->next)
        if (tenant->queued)
            return true;
    return false;
}

/* Among those who wait and may start, the one with the fewest runs under way; then the one served
 * longest ago. So a flood lengthens only its own queue. */
static struct tenant *next_in_turn(const struct server *server)
{
    struct tenant *best = NULL;
    for (struct tenant *tenant = server->tenants; tenant; tenant = tenant->next) {
        if (!tenant->queued || !has_room(tenant))
            continue;
        if (!best || tenant->running < best->running ||
            (tenant->running == best->running && tenant->last_turn < best->last_turn))
            best = tenant;
    }
    return best;
}

static bool may_start_now(const struct tenant *tenant)
{
    return has_room(tenant) && !next_in_turn(tenant->server);
}

static void refill_allowance(struct tenant *tenant)
{
    uint64_t now = clock_ms();
    double rate = (double)tenant->quota.runs_per_minute;
    tenant->allowance += (double)(now - tenant->allowance_ms) * rate / MINUTE_MS;
    if (tenant->allowance > rate || tenant->quota.runs_per_minute == UNLIMITED)
        tenant->allowance = rate;
    tenant->allowance_ms = now;
}

int job_check(struct tenant *tenant, struct err *err)
{
    if (tenant->server->phase == SERVER_DRAINING)
        return err_set(err, -ESHUTDOWN, "the server is shutting down, and takes no new work");
    refill_allowance(tenant);
    if (tenant->allowance < 1)
        return err_set(err, -EAGAIN, "the quota of %" PRIu64 " runs a minute is used up",
                       tenant->quota.runs_per_minute);
    if (tenant->queued >= tenant->quota.max_queued && !may_start_now(tenant))
        return err_set(err, -EAGAIN, "the queue is full: %" PRIu64 " running, %" PRIu64 " waiting",
                       tenant->running, tenant->queued);
    return 0;
}

int job_charge(struct tenant *tenant, struct err *err)
{
    int rc = job_check(tenant, err);
    if (rc == 0)
        tenant->allowance--;
    return rc;
}

unsigned job_retry_seconds(const struct tenant *tenant)
{
    if (tenant->allowance >= 1)
        return 1;
    return 1 + (unsigned)((1 - tenant->allowance) * 60 / (double)tenant->quota.runs_per_minute);
}

static void on_output(void *context, enum stream stream, struct bytes data)
{
    struct job *job = context;
    job->hooks.output(job->hooks.context, stream, data);
}

static void on_done(void *context, const struct outcome *outcome)
{
    struct job *job = context;
    struct tenant *tenant = job->tenant;
    struct server *server = tenant->server;
    tenant->running--;
    server->running--;
    job->hooks.done(job->hooks.context, outcome);

    tenant->metrics.audit_failures += outcome->audit_failed;
    if (job->request.kind != REQUEST_VALIDATE) {
        metrics_count_outcome(&tenant->metrics, outcome);
        metrics_observe(&tenant->metrics.duration, clock_us() - job->since_us);
    }
    job_free(job);
    if (++server->runs_since_rotation >= server->config.rotate.runs)
        event_active(server->rotation, EV_TIMEOUT, 0);
    if (any_queued(server))
        wake_dispatch(server);
}

static int submit(struct job *job, struct err *err)
{
    struct tenant *tenant = job->tenant;
    struct server *server = tenant->server;
    if (job->session_id) {
        job->request.session = session_find(server->engine, tenant->name, job->session_id);
        if (!job->request.session)
            return err_set(err, -ESRCH, "the session ended while the step was queued");
    }
    uint64_t now = clock_us();
    struct run_hooks hooks = {job->hooks.output ? on_output : NULL, on_done, job};
    int rc = engine_submit(server->engine, &job->request, &hooks, &job->run, err);
    if (rc == -EINVAL || rc == -E2BIG || rc == -EBUSY || (rc == -ENOTDIR && job->request.cwd))
        return rc;
    if (rc < 0) {
        /* Whatever errno lay behind it, callers must not take it for a quota or a wrong call. */
        tenant->metrics.start_failures++;
        return -EIO;
    }
    metrics_observe(&tenant->metrics.queue, now - job->since_us);
    job->since_us = now;
    tenant->running++;
    server->running++;
    tenant->last_turn = ++server->turns;
    return 0;
}

int job_start(struct tenant *tenant, const struct request *request, const struct job_hooks *hooks,
              struct job **out, struct err *err)
{
    int rc = job_charge(tenant, err);
    if (rc < 0)
        return rc;
    struct job *job = mem_alloc(sizeof *job);
    *job = (struct job){
        .tenant = tenant, .request = *request, .hooks = *hooks, .since_us = clock_us()};
    job->request.tenant = tenant->name;
    policy_hold(request->policy);

    if (request->cancelled || may_start_now(tenant)) {
        rc = submit(job, err);
    } else {
        job->session_id = request->session ? mem_strdup(session_id(request->session)) : NULL;
        TAILQ_INSERT_TAIL(&tenant->queue, job, link);
        tenant->queued++;
    }
    if (rc < 0)
        job_free(job);
    else
        *out = job;
    return rc;
}

void job_cancel(struct job *job)
{
    if (job->run) {
        run_cancel(job->run);
        return;
    }
    job->request.cancelled = true;
    /* It needs no room, only its record: it goes to the front, where dispatch looks. */
    TAILQ_REMOVE(&job->tenant->queue, job, link);
    TAILQ_INSERT_HEAD(&job->tenant->queue, job, link);
    wake_dispatch(job->tenant->server);
}

void job_pause_output(struct job *job, bool paused)
{
    if (job->run)
        run_pause_output(job->run, paused);
}

static void start_first(struct tenant *tenant)
{
    struct job *job = TAILQ_FIRST(&tenant->queue);
    TAILQ_REMOVE(&tenant->queue, job, link);
    tenant->queued--;
    struct err err;
    int rc = submit(job, &err);
    if (rc < 0) {
        job->hooks.failed(job->hooks.context, rc, &err);
        job_free(job);
    }
}

void jobs_dispatch(struct server *server)
{
    for (struct tenant *tenant = server->tenants; tenant; tenant = tenant->next)
        while (tenant->queued && TAILQ_FIRST(&tenant->queue)->request.cancelled)
            start_first(tenant);
    for (struct tenant *tenant; (tenant = next_in_turn(server));)
        start_first(tenant);
}

void jobs_cancel_queued(struct server *server)
{
    for (struct tenant *tenant = server->tenants; tenant; tenant = tenant->next) {
        while (tenant->queued) {
            job_cancel(TAILQ_FIRST(&tenant->queue));
            start_first(tenant);
        }
    }
}

bool jobs_are_done(const struct server *server)
{
    return !server->running && !any_queued(server);
}
