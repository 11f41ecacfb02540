/* The other side of run/run.h: for the drivers that have runs executed. */
#pragma once

#include "pool/pool.h"
#include "run/ending.h"
#include "run/run.h"
#include "run/runs.h"
#include "run/staging.h"

/* For the last record of a session's box: charges its tenant with all that no run has claimed. */
struct audit_usage run_charge_rest(struct runs *runs, const char *tenant, struct box *box);

struct run_driver {
    /* It has been admitted, but may be decided already. Leads to run_end(). */
    void (*start)(void *context);
    /* Between those two: ends it soon, but not within this call. */
    void (*stop)(void *context);
    void (*pause_output)(void *context, bool paused);
    /* Just before the caller hears of its end, and just after. The first may be NULL. */
    void (*answering)(void *context);
    void (*release)(void *context);
};

/* For a request that has passed request_check(). */
struct run *run_new(struct runs *runs, const struct request *request, const struct run_hooks *hooks,
                    const struct run_driver *driver, void *context);
/* One of these two follows. The first takes over a hold on `pool`; it borrows `session_id`, which
 * may be NULL. */
void run_admit(struct run *run, struct pool *pool, const char *session_id);
void run_refuse(struct run *run, const struct err *err);

const char *run_id(const struct run *run);
const struct program *run_program(const struct run *run);
/* Rejected, cancelled, or a validation that needs no interpreter. */
bool run_is_decided(const struct run *run);
bool run_is_stopped(const struct run *run);
/* Does its caller take output as it comes? */
bool run_is_streamed(const struct run *run);

/* Makes `box`, which may be NULL, the one that its result is about. The driver keeps it until
 * `release`, or until it names another. With `used`, the box's counts so far are not this run's. */
void run_use_box(struct run *run, struct box *box, bool used);
/* Has the kernel or the watchdog killed anything of it for a limit? */
bool run_has_overrun(const struct run *run);
/* Writes its files into the box, which is ready. `staged` gets the driver's context; it may be
 * called within this call, and until then the driver does nothing else with the run. If that failed
 * it gets NULL, and `*end` says why. */
void run_stage(struct run *run, struct run_end *end,
               void (*staged)(void *context, const struct staging *staging));

/* Its code has been handed over: the timeout counts from now. */
void run_start_clock(struct run *run);
/* The program ended at `ended_us`, by clock_us(), or 0 if that is not known. That, and not when we
 * came to look, decides whether it timed out. It can't be stopped any more. */
void run_stop_clock(struct run *run, uint64_t ended_us);

void run_take_output(struct run *run, enum stream stream, struct bytes data);
/* A `verdict` frame. The driver must know that no user code could have sent it. */
void run_take_verdict(struct run *run, const struct frame *frame);
/* After that, for a cell: reviews what the verdict says that its magics would start. `reviewed`
 * gets the driver's context; it may be called within this call, and until then the driver does
 * nothing else with the run. */
void run_review_magics(struct run *run, const struct frame *frame, void (*reviewed)(void *context));
/* As transcript_add_frame(). */
void run_take_frame(struct run *run, const struct frame *frame);
void run_warn(struct run *run, const char *text);

/* Before run_end(), which would empty its input. */
void run_keep_input(struct run *run, struct kept_inputs *kept);
/* Makes the result, writes the record, and answers. The driver gives it nothing more. `end` is
 * borrowed until `release`. */
void run_end(struct run *run, const struct run_end *end);
