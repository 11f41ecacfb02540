/* What every request goes through, whether it gets a box of its own or is a step of a session: it
 * is recorded, reviewed and staged; its driver has it executed; and it is answered. */
#pragma once

#include "base/frame.h"
#include "io/capture.h"
#include "run/request.h"

#include <jansson.h>

struct run;

/* Borrowed for the call. */
struct outcome {
    /* The result, as users get it. For REQUEST_VALIDATE it also has `findings`:
     * [{line, column, text}]. */
    json_t *result;
    json_t *record; /* the audit record, or NULL if it could not be written */
    bool audit_failed;
    /* If its code never started only because the host was short of something: why. */
    const struct err *shortage;
};

/* Exactly one of `done` and `failed` is called, never from within engine_submit() or run_cancel().
 * The run is gone after it. */
struct run_hooks {
    /* Output as it comes, whole and untouched. May be NULL. */
    void (*output)(void *context, enum stream stream, struct bytes data);
    void (*done)(void *context, const struct outcome *outcome);
    /* Nothing ran, and there is no result. */
    void (*failed)(void *context, const struct err *err);
    void *context;
    /* What its Python sends, as it comes: "output" and "exception". Hostile. With this hook, which
     * may be NULL, the result has no `outputs`. */
    void (*frame)(void *context, const struct frame *frame);
};

/* Stops a run. Its result is `cancelled`, with the output so far, unless it has ended already. */
void run_cancel(struct run *run);
/* Stops or resumes reading a run's output, for a reader that is behind. Its deadline still holds.
 */
void run_pause_output(struct run *run, bool paused);
/* Its CPU time so far, as meter_read() knows it. */
uint64_t run_cpu_us(const struct run *run);
/* Does it want a processor now? One whose code has not started, or has ended, does. */
bool run_is_runnable(const struct run *run);
