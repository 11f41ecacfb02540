#include "run/driver.h"

#include "base/clock.h"
#include "io/loop.h"
#include "run/record.h"
#include "run/result.h"
#include "run/review.h"

#include <string.h>

/* A script that the shell validator reads in about a millisecond. */
#define LIGHT_CODE_BYTES (16 * KIB)

enum phase {
    PHASE_ADMITTING,
    PHASE_STARTING, /* its driver has it */
    PHASE_RUNNING,
    PHASE_RAN,
    PHASE_ENDING, /* a worker may be reading it */
};

struct run {
    struct runs *runs;
    struct runs_entry *entry;
    struct run_hooks hooks;
    const struct run_driver *driver;
    void *context;
    enum phase phase;
    bool paused;

    char id[CODEC_UUID_SIZE];
    struct pool *pool;
    struct program program;
    struct buf cleaned; /* its code, where that is not the request's */
    char *command;      /* for the record of a REQUEST_EXEC */
    struct audit_ticket *ticket;
    struct err *refusal;
    const struct err *shortage;

    struct box *box;
    struct usage before;
    struct buf magics; /* a verdict's pairs, while they are reviewed */
    void (*reviewed)(void *context);
    struct staging staging;
    struct run_end *staging_end;
    void (*staged)(void *context, const struct staging *staging);

    struct event *timer; /* its deadline, and an answer that has to wait for the loop */
    uint64_t deadline_us;
    uint64_t stopped_us;
    bool rejected;
    enum stop stopped;
    struct transcript transcript;
    struct result result;
    bool is_heavy; /* its result */
    struct audit_usage charged;
    struct audit_outcome account;
};

static void perform(struct run *run, bool is_light, struct chore chore)
{
    if (!is_light) {
        workers_add(runs_workers(run->runs), chore);
        return;
    }
    chore.work(chore.context);
    chore.then(chore.context);
}

/* Answering */

/* What it printed and made. */
struct remains {
    struct transcript transcript;
    json_t *result;
};

static void free_remains(void *context)
{
    AUTO_FREE struct remains *remains = context;
    transcript_free(&remains->transcript);
    json_decref(remains->result);
}

static void discard_remains(struct run *run)
{
    struct remains *remains = mem_alloc(sizeof *remains);
    *remains = (struct remains){run->transcript, mem_take(&run->result.json)};
    if (run->is_heavy)
        workers_add(runs_workers(run->runs), (struct chore){free_remains, NULL, remains});
    else
        free_remains(remains);
}

static void answer(struct run *run, const struct outcome *outcome)
{
    if (run->driver->answering)
        run->driver->answering(run->context);
    if (outcome)
        run->hooks.done(run->hooks.context, outcome);
    else
        run->hooks.failed(run->hooks.context, run->refusal);
    run->driver->release(run->context);

    runs_leave(run->runs, run->entry);
    loop_drop(&run->timer);
    discard_remains(run);
    result_free(&run->result);
    staging_free(&run->staging);
    pool_release(run->pool);
    buf_free(&run->cleaned);
    free(run->command);
    free(run->refusal);
    free(run);
}

static void on_recorded(void *context, json_t *record, const struct err *err)
{
    struct run *run = context;
    if (!record) {
        transcript_warn(&run->transcript, "this run is missing from the audit log: %s", err->text);
        json_object_set(run->result.json, "warnings", run->transcript.warnings);
    }
    answer(run, &(struct outcome){run->result.json, record, !record, run->shortage});
}

static void write_result(void *context)
{
    struct run *run = context;
    result_write(&run->result);
}

static void record_result(void *context)
{
    struct run *run = context;
    const struct capture *streams = run->transcript.streams;
    run->account = (struct audit_outcome){run->result.json, streams[STREAM_STDOUT].total,
                                          streams[STREAM_STDERR].total, run->result.network,
                                          .usage = run->charged};
    if (run->ticket)
        audit_finish(run->ticket, &run->account, on_recorded, run);
    else
        answer(run, &(struct outcome){run->result.json});
}

static void conclude(struct run *run)
{
    run->is_heavy = !result_try_begin(&run->result);
    perform(run, !run->is_heavy, (struct chore){write_result, record_result, run});
}

static struct audit_usage charge(struct runs *runs, const char *tenant, struct usage usage)
{
    runs_charge(runs, tenant, usage.cpu_us);
    return (struct audit_usage){usage.cpu_us, usage.peak_bytes};
}

struct audit_usage run_charge_rest(struct runs *runs, const char *tenant, struct box *box)
{
    return charge(runs, tenant, meter_charge_rest(box_meter(box)));
}

/* The results of a session's runs may overlap. Their records don't. */
static void charge_run(struct run *run)
{
    const struct ending_facts *facts = &run->result.facts;
    if (!run->ticket || !facts->had_box)
        return;
    struct usage usage = run->program.request.session
                             ? meter_charge(box_meter(run->box), facts->usage)
                             : facts->usage;
    run->charged = charge(run->runs, run->program.setup->tenant, usage);
}

void run_keep_input(struct run *run, struct kept_inputs *kept)
{
    kept_inputs_offer(kept, &run->staging.input);
}

void run_end(struct run *run, const struct run_end *end)
{
    /* Until its clock has started, we may still be within engine_submit(). */
    bool may_answer = run->phase >= PHASE_RUNNING;
    if (!may_answer && !run->stopped && end->fault.kind == ERR_SHORTAGE && !end->postscript)
        run->shortage = &end->fault;
    run->phase = PHASE_ENDING;
    event_del(run->timer);
    run->result.facts = (struct ending_facts){&run->program, end, run->rejected, run->stopped};
    result_gather(&run->result, run->pool, run->box, run->before);
    charge_run(run);
    if (may_answer)
        conclude(run);
    else
        loop_wake(run->timer);
}

void run_refuse(struct run *run, const struct err *err)
{
    run->phase = PHASE_ENDING;
    run->refusal = mem_alloc(sizeof *err);
    *run->refusal = *err;
    loop_wake(run->timer);
}

/* The clock */

static void stop(struct run *run, enum stop why)
{
    if (run->stopped || run->phase >= PHASE_RAN)
        return;
    run->stopped = why;
    run->stopped_us = clock_us();
    if (run->phase != PHASE_ADMITTING)
        run->driver->stop(run->context);
}

static void on_cancelled(void *context)
{
    run_cancel(context);
}

static void on_timer(int fd, short what, void *context)
{
    (void)fd, (void)what;
    struct run *run = context;
    if (run->phase != PHASE_ENDING)
        stop(run, STOP_TIMEOUT);
    else if (run->refusal)
        answer(run, NULL);
    else
        conclude(run);
}

void run_start_clock(struct run *run)
{
    uint64_t timeout_ms = request_timeout_ms(&run->program.request);
    run->phase = PHASE_RUNNING;
    run->deadline_us = UNLIMITED;
    if (timeout_ms > UNLIMITED / 2000)
        return;
    run->deadline_us = clock_us() + timeout_ms * 1000;
    event_base_update_cache_time(runs_events(run->runs));
    loop_set_timer(run->timer, timeout_ms);
}

void run_stop_clock(struct run *run, uint64_t ended_us)
{
    if (run->phase != PHASE_RUNNING)
        return;
    run->phase = PHASE_RAN;
    event_del(run->timer);
    if (run->stopped == STOP_CANCELLED || !ended_us || ended_us > clock_us())
        return;
    /* A coarse timer may have had us stop it a moment before its time. */
    uint64_t in_time_us =
        run->stopped && run->stopped_us < run->deadline_us ? run->stopped_us : run->deadline_us;
    run->stopped = ended_us > in_time_us ? STOP_TIMEOUT : STOP_NONE;
}

/* Admission */

struct run *run_new(struct runs *runs, const struct request *request, const struct run_hooks *hooks,
                    const struct run_driver *driver, void *context)
{
    struct run *run = mem_alloc(sizeof *run);
    run->runs = runs;
    run->hooks = *hooks;
    run->driver = driver;
    run->context = context;
    run->program.request = *request;
    run->program.language =
        request->kind == REQUEST_EXEC ? NULL : language_find(request->language, NULL);
    run->staging = staging_new(&run->program, NULL, NULL);
    run->timer = loop_timer(runs_events(runs), on_timer, run);
    run->stopped = request->cancelled ? STOP_CANCELLED : STOP_NONE;
    run->transcript = transcript_new(request->policy->limits.output_bytes);
    run->result = (struct result){run->id, clock_us(), .transcript = &run->transcript,
                                  .staging = &run->staging};
    if (request->id)
        memcpy(run->id, request->id, sizeof run->id);
    else
        codec_uuid(run->id);
    run->entry = runs_enter(runs, request->session, on_cancelled, run);
    return run;
}

static void review(void *context)
{
    struct run *run = context;
    struct program *program = &run->program;
    if (program->language)
        program->code = language_clean(program->language, program->request.code, &run->cleaned);
    review_add_warnings(program, &run->transcript);
    run->rejected = review_program(program, &run->transcript);
}

static void hand_to_driver(void *context)
{
    struct run *run = context;
    run->phase = PHASE_STARTING;
    if (run->paused)
        run->driver->pause_output(run->context, true);
    run->driver->start(run->context);
}

static void start_review(struct run *run)
{
    bool is_light =
        program_is_python(&run->program) || run->program.request.code.len <= LIGHT_CODE_BYTES;
    perform(run, is_light, (struct chore){review, hand_to_driver, run});
}

static void on_record_begun(void *context, struct audit_ticket *ticket, const struct err *err)
{
    struct run *run = context;
    if ((run->ticket = ticket))
        start_review(run);
    else
        run_refuse(run, err);
}

static void begin_record(struct run *run, const char *session_id)
{
    const struct program *program = &run->program;
    const struct request *request = &program->request;
    run->command = program->language ? NULL : strlist_join(&request->args, " ");
    struct audit_request entry = {
        .request_id = run->id,
        .agent_id = request->agent_id,
        .tenant = request->tenant,
        .session_id = session_id,
        .language = program->language ? program->language->name : "exec",
        .policy_hash = request->policy->hash,
        .code = run->command ? bytes_of(run->command) : request->code,
        .tags = request->tags,
    };
    run_record_begin(program->setup, entry, on_record_begun, run);
}

void run_admit(struct run *run, struct pool *pool, const char *session_id)
{
    const struct pool_setup *setup = run->program.setup = pool_setup(pool);
    struct err err;
    run->pool = pool;
    int rc = pool_check_layers(pool, &err);
    if (rc == 0 && program_is_python(&run->program) && !setup->interpreter)
        rc = err_refuse(&err, ERR_INVALID, "%s", setup->no_interpreter.text);
    if (rc < 0)
        run_refuse(run, &err);
    else if (run->program.request.kind == REQUEST_VALIDATE)
        start_review(run); /* it runs nothing, so there is nothing to record */
    else
        begin_record(run, session_id);
}

/* Staging */

void run_use_box(struct run *run, struct box *box, bool used)
{
    run->box = box;
    run->before = used ? meter_read(box_meter(box)) : (struct usage){0};
    staging_free(&run->staging);
    run->staging = staging_new(&run->program, box, runs_indexes(run->runs));
}

static void stage(void *context)
{
    struct run *run = context;
    staging_perform(&run->staging);
}

static void after_staging(void *context)
{
    struct run *run = context;
    if (run->staging.rc < 0)
        staging_blame(&run->staging, run->staging_end);
    run->staged(run->context, run->staging.rc < 0 ? NULL : &run->staging);
}

void run_stage(struct run *run, struct run_end *end,
               void (*staged)(void *context, const struct staging *staging))
{
    run->staging_end = end;
    run->staged = staged;
    perform(run, staging_try_begin(&run->staging), (struct chore){stage, after_staging, run});
}

/* What it says */

void run_take_output(struct run *run, enum stream stream, struct bytes data)
{
    capture_add(&run->transcript.streams[stream], data);
    if (run->hooks.output)
        run->hooks.output(run->hooks.context, stream, data);
}

void run_take_verdict(struct run *run, const struct frame *frame)
{
    transcript_add_verdict(&run->transcript, frame);
    run->rejected = run->program.request.policy->validator.mode == VALIDATOR_BLOCK &&
                    json_array_size(run->transcript.findings);
}

static void check_magics(void *context)
{
    struct run *run = context;
    run->rejected = review_magics(&run->program, buf_bytes(&run->magics), &run->transcript);
}

static void after_magics(void *context)
{
    struct run *run = context;
    buf_free(&run->magics);
    run->reviewed(run->context);
}

void run_review_magics(struct run *run, const struct frame *frame, void (*reviewed)(void *context))
{
    run->reviewed = reviewed;
    run->magics = buf_with_max(frame->pairs.len);
    buf_add(&run->magics, frame->pairs.data, frame->pairs.len);
    perform(run, frame->pairs.len <= LIGHT_CODE_BYTES,
            (struct chore){check_magics, after_magics, run});
}

void run_take_frame(struct run *run, const struct frame *frame)
{
    if (!run->hooks.frame || !bytes_equal(frame->type, "output"))
        transcript_add_frame(&run->transcript, frame);
    if (run->hooks.frame)
        run->hooks.frame(run->hooks.context, frame);
}

void run_warn(struct run *run, const char *text)
{
    transcript_warn(&run->transcript, "%s", text);
}

/* Asking */

const char *run_id(const struct run *run)
{
    return run->id;
}

const struct program *run_program(const struct run *run)
{
    return &run->program;
}

bool run_is_decided(const struct run *run)
{
    return run->rejected || run->stopped ||
           (run->program.request.kind == REQUEST_VALIDATE && !program_is_python(&run->program));
}

bool run_is_stopped(const struct run *run)
{
    return run->stopped != STOP_NONE;
}

bool run_is_streamed(const struct run *run)
{
    return run->hooks.output != NULL;
}

bool run_has_overrun(const struct run *run)
{
    return box_state(run->box)->overrun ||
           meter_read(box_meter(run->box)).oom_kills > run->before.oom_kills;
}

void run_cancel(struct run *run)
{
    stop(run, STOP_CANCELLED);
}

void run_pause_output(struct run *run, bool paused)
{
    run->paused = paused;
    if (run->phase != PHASE_ADMITTING && run->phase != PHASE_ENDING)
        run->driver->pause_output(run->context, paused);
}

static struct meter *meter_while_running(const struct run *run)
{
    return run->phase == PHASE_RUNNING && run->box ? box_meter(run->box) : NULL;
}

uint64_t run_cpu_us(const struct run *run)
{
    uint64_t cpu_us = meter_while_running(run) ? meter_read(box_meter(run->box)).cpu_us : 0;
    return cpu_us > run->before.cpu_us ? cpu_us - run->before.cpu_us : 0;
}

bool run_is_runnable(const struct run *run)
{
    return !meter_while_running(run) || meter_is_runnable(box_meter(run->box));
}
