/* What every request has, whether it gets a sandbox of its own or is a step of a session: its
 * admission, what it printed and reported, its result, and its audit record. */
#pragma once

#include "io/capture.h"
#include "planner/languages.h"
#include "pool/box.h"
#include "run/workspace.h"

/* How a run is carried out. */
struct run_driver {
    /* Ends it soon, with run_finish(), but not from within this call. `stopped` says why. */
    void (*stop)(struct run *run);
    void (*pause_output)(struct run *run, bool paused);
    /* Called once `done` has returned, to let go of whatever the driver holds. */
    void (*release)(struct run *run);
};

enum stop { STOP_NONE, STOP_TIMEOUT, STOP_CANCELLED };

struct run {
    TAILQ_ENTRY(run) link;
    struct engine *engine;
    struct request request;
    struct run_hooks hooks;
    char id[CODEC_UUID_SIZE];
    struct pool *pool;               /* held */
    const struct language *language; /* NULL for REQUEST_EXEC */
    struct bytes code;               /* as its interpreter gets it */
    struct buf cleaned;
    struct audit_ticket *ticket;
    struct event *deadline;
    uint64_t admitted_us;

    const struct run_driver *driver;
    void *driver_state;
    struct sandbox *sandbox; /* the driver's; set it for the result to draw on */
    struct workspace workspace;
    struct usage before; /* the sandbox's counts as this run began */

    struct capture captures[2];
    json_t *findings; /* [{line, column, text}] */
    json_t *outputs;
    size_t output_bytes;
    json_t *warnings;
    json_t *extra;          /* more fields for the result, or NULL */
    const char *postscript; /* added to any message */
    uint64_t unseen_cpu_us; /* a step's own account, where no cgroup counts */
    struct buf failure;     /* the pairs of the runner's `failure` frame */

    /* How it ended; the first that is set decides. */
    struct err fault;    /* our own failure, if it has any text */
    struct err obstacle; /* something in the workspace kept it from starting */
    bool rejected;
    enum stop stopped;
    const char *limit; /* one that the driver knows of, and the sandbox's counts don't show */
    int exec_errno;    /* the program could not be executed */
    int status;        /* a wait status, or -1 */
};

/* Checks the request, records that it began, and validates a shell script. The run may come back
 * already decided: see run_is_decided(). `pool` is a session's, or NULL to find the policy's. */
int run_admit(struct engine *engine, const struct request *request, const struct run_hooks *hooks,
              struct pool *pool, struct run **out, struct err *err);
/* Does allowed_commands let it start? "python3" stands for the pool's interpreter. */
bool run_is_listed(const struct pool *pool, const char *command);
int run_check_variables(const struct policy *policy, const struct strlist *env, struct err *err);
/* Writes the code to a file. Sets its path, and the folder that its imports start from. */
int run_place_script(struct run *run, char **path, char **folder, struct err *err);
/* A file of the request's could not be written: sets `obstacle`, `limit` or `fault`. */
void run_blame_write(struct run *run, int code, const struct err *err);
/* Rejected, cancelled, or a validation that needs no interpreter. */
bool run_is_decided(const struct run *run);
/* Finishes it on the loop's next turn. */
void run_finish_soon(struct run *run);
/* Starts the clock of its timeout. */
void run_start_deadline(struct run *run);

void run_take_output(struct run *run, enum stream stream, struct bytes data);
/* A `verdict` frame. The driver must know that no user code could have sent it. */
void run_take_verdict(struct run *run, const struct frame *frame);
/* An `output` or `failure` frame; others are ignored. */
void run_take_frame(struct run *run, const struct frame *frame);
void run_warn(struct run *run, const char *format, ...) PRINTF_LIKE(2, 3);

/* Makes the result, writes the record, calls `done`, and frees the run. */
void run_finish(struct run *run);
uint64_t run_timeout_ms(const struct run *run);

/* The drivers. */
void single_start(struct run *run);
int session_submit(struct engine *engine, const struct request *request,
                   const struct run_hooks *hooks, struct run **out, struct err *err);
