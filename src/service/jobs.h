/* Admission: quotas, queues, and fair turns at the engine. Every run that the server starts, for
 * any route, is a job. */
#pragma once

#include "service/tenants.h"

struct job;

/* Exactly one of `done` and `failed` is called, never from within a function of this header. The
 * job is gone after it. */
struct job_hooks {
    void (*output)(void *context, enum stream stream, struct bytes data); /* may be NULL */
    void (*done)(void *context, const struct outcome *outcome);
    /* Its turn came, and the engine refused it. `code` is engine_submit()'s, or -ESRCH if its
     * session ended meanwhile. */
    void (*failed)(void *context, int code, const struct err *err);
    void *context;
};

/* Would a job be admitted now? -EAGAIN for a quota, -ESHUTDOWN while the server drains. */
int job_check(struct tenant *tenant, struct err *err);
/* The same, and counts against runs_per_minute: for work that is not a job. */
int job_charge(struct tenant *tenant, struct err *err);
/* When to try again after -EAGAIN. */
unsigned job_retry_seconds(const struct tenant *tenant);

/* Starts the request or queues it. What it points to is borrowed until the job ends, but for its
 * policy and session. Fails as job_check() or engine_submit() do. */
int job_start(struct tenant *tenant, const struct request *request, const struct job_hooks *hooks,
              struct job **out, struct err *err);
/* Its result will be `cancelled`. One that is still queued never runs. */
void job_cancel(struct job *job);
void job_pause_output(struct job *job, bool paused);

/* Starts the queued jobs that may start. */
void jobs_dispatch(struct server *server);
void jobs_cancel_queued(struct server *server);
/* Are none running or queued? */
bool jobs_are_done(const struct server *server);
