#include "service/jobs.h"

#include "base/clock.h"
#include "engine/engine.h"
#include "io/loop.h"
#include "service/admission.h"
#include "service/early_cancels.h"

#include <inttypes.h>
#include <string.h>
#include <sys/queue.h>

#define MINUTE_MS 60000.0

struct jobs {
    struct jobs_options options;
    struct lane *lanes;
    struct admission *admission;
    struct event *dispatch;
    uint64_t running;
    uint64_t turns; /* counts the runs started */
    bool closed;
};

struct lane {
    struct lane *next;
    struct jobs *jobs;
    const char *name;
    const struct quota *quota;
    struct tenant_metrics *metrics;

    TAILQ_HEAD(queue, job) queue;
    uint64_t queued;
    uint64_t running;
    struct share *share;
    uint64_t extras; /* runs that started with ADMIT_EXTRA */
    uint64_t last_turn;
    double allowance; /* runs that runs_per_minute has left */
    uint64_t allowance_ms;

    LIST_HEAD(, job) keyed;
    struct early_cancels *early_cancels;
};

struct job {
    TAILQ_ENTRY(job) link;
    LIST_ENTRY(job) keyed;
    const char *cancel_key;
    struct lane *lane;
    struct request request;
    struct job_hooks hooks;
    char *session_id; /* of a queued step: the session may end while it waits */
    struct run *run;  /* NULL while it is queued */
    struct demand_entry *demand;
    uint64_t since_us;
};

static void job_free(struct job *job)
{
    if (job->cancel_key)
        LIST_REMOVE(job, keyed);
    policy_release(job->request.policy);
    free(job->session_id);
    free(job);
}

static uint64_t left_of(uint64_t max, uint64_t used)
{
    return used < max ? max - used : 0;
}

/* How many more runs max_concurrent allows. */
static uint64_t room_of(const struct lane *lane)
{
    uint64_t own = left_of(lane->quota->max_concurrent, lane->running);
    uint64_t shared = left_of(lane->jobs->options.config->max_concurrent, lane->jobs->running);
    return own < shared ? own : shared;
}

static bool any_queued(const struct jobs *jobs)
{
    for (const struct lane *lane = jobs->lanes; lane; lane = lane->next)
        if (lane->queued)
            return true;
    return false;
}

/* Among those who wait and may start, the one with the fewest runs under way; then the one served
 * longest ago. So a flood lengthens only its own queue. */
static struct lane *next_in_turn(const struct jobs *jobs)
{
    struct lane *best = NULL;
    for (struct lane *lane = jobs->lanes; lane; lane = lane->next) {
        if (!lane->queued || !room_of(lane) || share_judge(lane->share) == ADMIT_NONE)
            continue;
        if (!best || lane->running < best->running ||
            (lane->running == best->running && lane->last_turn < best->last_turn))
            best = lane;
    }
    return best;
}

static bool may_start_now(const struct lane *lane)
{
    if (lane->queued || !room_of(lane))
        return false;
    admission_look(lane->jobs->admission);
    return share_judge(lane->share) != ADMIT_NONE && !next_in_turn(lane->jobs);
}

static void refill_allowance(struct lane *lane)
{
    uint64_t now = clock_ms();
    double rate = (double)lane->quota->runs_per_minute;
    lane->allowance += (double)(now - lane->allowance_ms) * rate / MINUTE_MS;
    if (lane->allowance > rate || lane->quota->runs_per_minute == UNLIMITED)
        lane->allowance = rate;
    lane->allowance_ms = now;
}

int lane_check(struct lane *lane, struct err *err)
{
    if (lane->jobs->closed)
        return err_refuse(err, ERR_STOPPING, "the server is shutting down, and takes no new work");
    refill_allowance(lane);
    if (lane->allowance < 1)
        return err_refuse(err, ERR_QUOTA, "the quota of %" PRIu64 " runs a minute is used up",
                          lane->quota->runs_per_minute);
    if (lane->queued >= lane->quota->max_queued + room_of(lane))
        return err_refuse(err, ERR_QUOTA,
                          "the queue is full: %" PRIu64 " running, %" PRIu64 " waiting",
                          lane->running, lane->queued);
    return 0;
}

int lane_charge(struct lane *lane, struct err *err)
{
    int rc = lane_check(lane, err);
    if (rc == 0)
        lane->allowance--;
    return rc;
}

unsigned lane_retry_seconds(const struct lane *lane)
{
    if (lane->allowance >= 1)
        return 1;
    return 1 + (unsigned)((1 - lane->allowance) * 60 / (double)lane->quota->runs_per_minute);
}

static void on_output(void *context, enum stream stream, struct bytes data)
{
    struct job *job = context;
    job->hooks.output(job->hooks.context, stream, data);
}

static void on_frame(void *context, const struct frame *frame)
{
    struct job *job = context;
    job->hooks.frame(job->hooks.context, frame);
}

static void leave_engine(const struct job *job)
{
    struct lane *lane = job->lane;
    lane->metrics->running = --lane->running;
    lane->jobs->running--;
    share_leave(lane->share, job->demand, clock_us() - job->since_us);
    if (any_queued(lane->jobs))
        loop_wake(lane->jobs->dispatch);
}

static void count_refusal(const struct lane *lane, const struct err *err)
{
    lane->metrics->start_failures += err->kind == ERR_INTERNAL || err->kind == ERR_SHORTAGE;
}

static void on_failed(void *context, const struct err *err)
{
    struct job *job = context;
    leave_engine(job);
    count_refusal(job->lane, err);
    job->hooks.failed(job->hooks.context, err);
    job_free(job);
}

static void on_done(void *context, const struct outcome *outcome)
{
    struct job *job = context;
    struct lane *lane = job->lane;
    if (outcome->shortage) {
        on_failed(job, outcome->shortage); /* so that its caller may try again */
        return;
    }
    leave_engine(job);
    job->hooks.done(job->hooks.context, outcome);
    lane->metrics->audit_failures += outcome->audit_failed;
    if (job->request.kind != REQUEST_VALIDATE) {
        metrics_count_outcome(lane->metrics, outcome);
        metrics_observe(&lane->metrics->duration, clock_us() - job->since_us);
    }
    job_free(job);
    lane->jobs->options.ended(lane->jobs->options.context);
}

static int submit(struct job *job, struct err *err)
{
    struct lane *lane = job->lane;
    struct jobs *jobs = lane->jobs;
    if (job->session_id && !(job->request.session = engine_find_session(
                                 jobs->options.engine, lane->name, job->session_id, err)))
        return -ENOENT;
    uint64_t now = clock_us();
    struct run_hooks hooks = {job->hooks.output ? on_output : NULL, on_done, on_failed, job,
                              job->hooks.frame ? on_frame : NULL};
    int rc = engine_submit(jobs->options.engine, &job->request, &hooks, &job->run, err);
    if (rc < 0) {
        count_refusal(lane, err);
        return rc;
    }
    metrics_observe(&lane->metrics->queue, now - job->since_us);
    job->since_us = now;
    lane->metrics->running = ++lane->running;
    jobs->running++;
    job->demand = share_enter(lane->share, job->run);
    lane->last_turn = ++jobs->turns;
    return 0;
}

/* Those who wait for max_concurrent are woken by the end of a run. */
static void plan_retry(struct jobs *jobs)
{
    for (const struct lane *lane = jobs->lanes; lane; lane = lane->next)
        if (lane->queued && room_of(lane) && !evtimer_pending(jobs->dispatch, NULL))
            loop_set_timer(jobs->dispatch, ADMISSION_RETRY_MS);
}

int job_start(struct lane *lane, const struct request *request, const char *cancel_key,
              const struct job_hooks *hooks, struct job **out, struct err *err)
{
    int rc = lane_charge(lane, err);
    if (rc < 0)
        return rc;
    struct job *job = mem_alloc(sizeof *job);
    *job = (struct job){.lane = lane, .request = *request, .hooks = *hooks, .since_us = clock_us()};
    job->request.tenant = lane->name;
    job->request.cancelled = early_cancels_have(lane->early_cancels, cancel_key);
    policy_hold(request->policy);
    if ((job->cancel_key = cancel_key))
        LIST_INSERT_HEAD(&lane->keyed, job, keyed);

    if (job->request.cancelled || may_start_now(lane)) {
        rc = submit(job, err);
    } else {
        job->session_id = request->session ? mem_strdup(session_id(request->session)) : NULL;
        TAILQ_INSERT_TAIL(&lane->queue, job, link);
        lane->metrics->queued = ++lane->queued;
        plan_retry(lane->jobs);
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
    TAILQ_REMOVE(&job->lane->queue, job, link);
    TAILQ_INSERT_HEAD(&job->lane->queue, job, link);
    loop_wake(job->lane->jobs->dispatch);
}

void job_pause_output(struct job *job, bool paused)
{
    if (job->run)
        run_pause_output(job->run, paused);
}

static void start_queued(struct job *job)
{
    struct lane *lane = job->lane;
    TAILQ_REMOVE(&lane->queue, job, link);
    lane->metrics->queued = --lane->queued;
    struct err err;
    if (submit(job, &err) < 0) {
        job->hooks.failed(job->hooks.context, &err);
        job_free(job);
    }
}

/* The newest may be a short run behind a batch of long ones, and the oldest must not starve. */
static struct job *next_of(struct lane *lane)
{
    bool newest = share_judge(lane->share) == ADMIT_EXTRA && lane->extras++ % 2 == 0;
    return newest ? TAILQ_LAST(&lane->queue, queue) : TAILQ_FIRST(&lane->queue);
}

void jobs_dispatch(struct jobs *jobs)
{
    for (struct lane *lane = jobs->lanes; lane; lane = lane->next)
        while (lane->queued && TAILQ_FIRST(&lane->queue)->request.cancelled)
            start_queued(TAILQ_FIRST(&lane->queue));
    admission_look(jobs->admission);
    for (struct lane *lane; (lane = next_in_turn(jobs));)
        start_queued(next_of(lane));
    plan_retry(jobs);
}

void jobs_cancel_queued(struct jobs *jobs)
{
    for (struct lane *lane = jobs->lanes; lane; lane = lane->next) {
        while (lane->queued) {
            job_cancel(TAILQ_FIRST(&lane->queue));
            start_queued(TAILQ_FIRST(&lane->queue));
        }
    }
}

unsigned jobs_processors(const struct jobs *jobs)
{
    return admission_processors(jobs->admission);
}

bool jobs_are_done(const struct jobs *jobs)
{
    return !jobs->running && !any_queued(jobs);
}

bool lane_cancel(struct lane *lane, const char *cancel_key)
{
    bool found = false;
    for (struct job *job = LIST_FIRST(&lane->keyed); job; job = LIST_NEXT(job, keyed)) {
        if (strcmp(job->cancel_key, cancel_key) == 0) {
            job_cancel(job);
            found = true;
        }
    }
    if (!found)
        early_cancels_add(&lane->early_cancels, cancel_key);
    return found;
}

struct lane *lane_new(struct jobs *jobs, const char *name, const struct quota *quota,
                      struct tenant_metrics *metrics)
{
    struct lane **place = &jobs->lanes;
    while (*place)
        place = &(*place)->next;
    struct lane *lane = *place = mem_alloc(sizeof *lane);
    *lane = (struct lane){.jobs = jobs,
                          .name = name,
                          .quota = quota,
                          .metrics = metrics,
                          .share = share_new(jobs->admission),
                          .allowance = (double)quota->runs_per_minute,
                          .allowance_ms = clock_ms()};
    TAILQ_INIT(&lane->queue);
    return lane;
}

static void on_dispatch(int fd, short what, void *jobs)
{
    (void)fd, (void)what;
    jobs_dispatch(jobs);
}

struct jobs *jobs_new(const struct jobs_options *options)
{
    struct jobs *jobs = mem_alloc(sizeof *jobs);
    jobs->options = *options;
    jobs->admission = admission_new();
    jobs->dispatch = loop_timer(options->events, on_dispatch, jobs);
    return jobs;
}

void jobs_close(struct jobs *jobs)
{
    jobs->closed = true;
}

void jobs_free(struct jobs *jobs)
{
    while (jobs->lanes) {
        AUTO_FREE struct lane *lane = jobs->lanes;
        jobs->lanes = lane->next;
        free(lane->early_cancels);
    }
    admission_free(jobs->admission);
    loop_drop(&jobs->dispatch);
    free(jobs);
}
