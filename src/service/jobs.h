/* Quotas, queues, and fair turns at the engine. Every run that the service starts,
 * by any protocol, is a job. */
#pragma once

#include "service/config.h"
#include "service/metrics.h"

struct jobs; /* everyone's */
struct lane; /* one tenant's */
struct job;

/* Exactly one of `done` and `failed` is called, never from within a function of this header. The
 * job is gone after it. */
struct job_hooks {
    void (*output)(void *context, enum stream stream, struct bytes data); /* may be NULL */
    void (*done)(void *context, const struct outcome *outcome);
    /* Its turn came, and the engine refused it, or its session had ended. Nothing ran. */
    void (*failed)(void *context, const struct err *err);
    void *context;
    void (*frame)(void *context, const struct frame *frame); /* as in run_hooks */
};

struct jobs_options {
    struct event_base *events;
    struct engine *engine;
    const struct config *config;  /* borrowed; it may change */
    void (*ended)(void *context); /* told of each run that ends */
    void *context;
};

struct jobs *jobs_new(const struct jobs_options *options);
/* With its lanes. Comes after engine_free(). */
void jobs_free(struct jobs *jobs);
/* Starts the queued jobs that may start. */
void jobs_dispatch(struct jobs *jobs);
/* From now on new work is refused as ERR_STOPPING. */
void jobs_close(struct jobs *jobs);
void jobs_cancel_queued(struct jobs *jobs);
unsigned jobs_processors(const struct jobs *jobs);
/* Are none running or queued? */
bool jobs_are_done(const struct jobs *jobs);

/* Borrows all three, and the quota may change. `name` is NULL for the owner. */
struct lane *lane_new(struct jobs *jobs, const char *name, const struct quota *quota,
                      struct tenant_metrics *metrics);
/* Would a job be admitted now? Refuses as ERR_QUOTA or ERR_STOPPING. */
int lane_check(struct lane *lane, struct err *err);
/* The same, and counts against runs_per_minute: for work that is not a job. */
int lane_charge(struct lane *lane, struct err *err);
/* When to try again after ERR_QUOTA. */
unsigned lane_retry_seconds(const struct lane *lane);
/* Cancels the jobs that have this key. With none it returns false, and cancels one that comes
 * within a minute. */
bool lane_cancel(struct lane *lane, const char *cancel_key);

/* Starts the request or queues it. What it points to is borrowed until the job ends, but for its
 * policy and session; so is `cancel_key`, which may be NULL. Fails as lane_check() or
 * engine_submit() do. */
int job_start(struct lane *lane, const struct request *request, const char *cancel_key,
              const struct job_hooks *hooks, struct job **out, struct err *err);
/* Its result will be `cancelled`. One that is still queued never runs. */
void job_cancel(struct job *job);
void job_pause_output(struct job *job, bool paused);
