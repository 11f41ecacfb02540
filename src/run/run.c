#include "run/run.h"

#include "base/clock.h"
#include "base/path.h"
#include "base/text.h"
#include "planner/environment.h"
#include "run/result.h"
#include "sandbox/launch.h"
#include "session/session.h"
#include "shell/validator.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define FINDINGS_MAX 1000
#define OUTPUTS_MAX 32
#define OUTPUT_BYTES_MAX (16 * MIB)
#define FAILURE_MAX (64 * KIB)
/* The kernel's own bound on one argument or variable. */
#define STRING_MAX (128 * KIB)

static int check_path(const char *what, const char *path, struct err *err)
{
    if (path_is_plain(path) && strlen(path) < PATH_MAX / 2)
        return 0;
    return err_set(err, -EINVAL, "%s: \"%.200s\" is not a path inside the workspace", what, path);
}

static int check_files(const struct request *request, struct err *err)
{
    uint64_t total = 0;
    const struct limits *limits = &request->policy->limits;
    char size[TEXT_AMOUNT_SIZE];
    for (size_t i = 0; i < request->file_count; i++) {
        int rc = check_path("files", request->files[i].path, err);
        if (rc < 0)
            return rc;
        total += request->files[i].content.len;
    }
    if (total > ENGINE_FILES_MAX)
        return err_set(err, -E2BIG, "files: together they are larger than %s",
                       text_size(size, ENGINE_FILES_MAX));
    if (total > limits->disk_bytes)
        return err_set(err, -E2BIG, "files: together they are larger than limits.disk, %s",
                       text_size(size, limits->disk_bytes));
    return request->filename ? check_path("filename", request->filename, err) : 0;
}

static int check_strings(const char *what, const struct strlist *list, struct err *err)
{
    size_t total = 0;
    for (size_t i = 0; i < list->count; i++) {
        total += strlen(list->items[i]) + 16;
        if (strlen(list->items[i]) >= STRING_MAX || total > LAUNCH_FRAME_MAX / 3 ||
            i >= LAUNCH_STRINGS_MAX / 2)
            return err_set(err, -E2BIG, "%s: too long for a program to be started with", what);
    }
    return 0;
}

int run_check_variables(const struct policy *policy, const struct strlist *env, struct err *err)
{
    for (size_t i = 0; i < env->count; i++) {
        const char *variable = env->items[i];
        int name_len = (int)strcspn(variable, "=");
        if (!name_len || !variable[name_len])
            return err_set(err, -EINVAL, "env: \"%.80s\" is not NAME=VALUE", variable);
        if (policy->validator.mode == VALIDATOR_BLOCK && environment_loads_code(variable))
            return err_set(err, -EINVAL,
                           "env: %.*s could run code that the validator has not seen; while "
                           "validator.mode is block, only the policy may set it",
                           name_len, variable);
    }
    return check_strings("env", env, err);
}

static int check_request(const struct request *request, struct err *err)
{
    char size[TEXT_AMOUNT_SIZE];
    if (request->code.len > ENGINE_CODE_MAX)
        return err_set(err, -E2BIG, "the code is larger than %s", text_size(size, ENGINE_CODE_MAX));
    if (request->kind == REQUEST_EXEC && (!request->args.count || !request->args.items[0][0]))
        return err_set(err, -EINVAL, "argv: there is no program to execute");
    if (request->agent_id && strlen(request->agent_id) > ENGINE_AGENT_ID_MAX)
        return err_set(err, -EINVAL, "agent_id: longer than %d bytes", ENGINE_AGENT_ID_MAX);
    int rc = check_files(request, err);
    if (rc == 0)
        rc = check_strings("args", &request->args, err);
    return rc < 0 ? rc : run_check_variables(request->policy, &request->env, err);
}

static int find_pool(struct run *run, struct err *err)
{
    const struct request *request = &run->request;
    bool python = run->language && run->language->kind == LANGUAGE_PYTHON;
    AUTO_FREE char *program = NULL;
    int rc = run->language && !python && request->kind == REQUEST_RUN
                 ? language_locate(run->language, &program, err)
                 : 0;
    struct pool_order order = {request->tenant, request->policy, request->inherited, program};
    if (rc == 0 && !run->pool)
        rc = pool_get(run->engine, &order, &run->pool, err);
    if (rc == 0 && python && !run->pool->interpreter)
        return err_set(err, -EINVAL, "%s", run->pool->no_interpreter.text);
    return rc;
}

static int begin_record(struct run *run, struct err *err)
{
    const struct request *request = &run->request;
    AUTO_FREE char *command = run->language ? NULL : strlist_join(&request->args, " ");
    struct audit_request entry = {
        .request_id = run->id,
        .agent_id = request->agent_id,
        .tenant = request->tenant,
        .session_id = request->session ? session_id(request->session) : NULL,
        .language = run->language ? run->language->name : "exec",
        .policy_hash = request->policy->hash,
        .code = command ? bytes_of(command) : request->code,
    };
    return audit_begin(run->pool->ledger->audit, &entry, &run->ticket, err);
}

static void add_finding(struct run *run, long line, long column, struct bytes text)
{
    if (json_array_size(run->findings) < FINDINGS_MAX)
        json_array_append_new(run->findings,
                              json_pack("{sI sI so}", "line", (json_int_t)line, "column",
                                        (json_int_t)column, "text", codec_json_text(text)));
}

bool run_is_listed(const struct pool *pool, const char *command)
{
    const struct interpreter *python = pool->interpreter;
    const struct policy *policy = pool->policy;
    if (policy->any_command || shell_command_listed(policy, command))
        return true;
    return python && strcmp(command, "python3") == 0 &&
           shell_command_listed(policy, python->executable);
}

static void judge(struct run *run)
{
    const struct policy *policy = run->request.policy;
    const char *command = run->language ? run->language->command[0] : run->request.args.items[0];
    if (!run_is_listed(run->pool, command)) {
        AUTO_FREE char *text = mem_printf("command %.200s is not in allowed_commands", command);
        add_finding(run, 1, 1, bytes_of(text));
        run->rejected = true;
    } else if (run->language && run->language->kind == LANGUAGE_SHELL &&
               (policy->validator.mode != VALIDATOR_OFF || run->request.kind == REQUEST_VALIDATE)) {
        shell_validate(run->code, policy, run->findings);
        run->rejected = policy->validator.mode == VALIDATOR_BLOCK && json_array_size(run->findings);
    }
}

static void add_warnings(struct run *run)
{
    const struct layout *layout = &run->pool->layout;
    for (size_t i = 0; i < layout->warnings.count; i++)
        run_warn(run, "%s", layout->warnings.items[i]);
    AUTO_FREE char *caller =
        run->request.caller && layout->work_dir ? realpath(run->request.caller, NULL) : NULL;
    bool guarded = false;
    for (size_t i = 0; caller && i < layout->guarded.count; i++)
        guarded |= path_within(caller, layout->guarded.items[i]);
    if (caller && !guarded && path_within(caller, layout->work_dir))
        run_warn(run, "the work directory holds the calling program, %s, so a run can change it",
                 caller);
}

static void run_free(struct run *run)
{
    TAILQ_REMOVE(&run->engine->runs, run, link);
    engine_drop_event(&run->deadline);
    pool_release(run->pool);
    workspace_free(&run->workspace);
    capture_free(&run->captures[STREAM_STDOUT]);
    capture_free(&run->captures[STREAM_STDERR]);
    buf_free(&run->cleaned);
    buf_free(&run->failure);
    json_decref(run->findings);
    json_decref(run->outputs);
    json_decref(run->warnings);
    json_decref(run->extra);
    free(run);
}

static void stop(struct run *run, enum stop why)
{
    if (run->stopped || !run->driver)
        return;
    run->stopped = why;
    run->driver->stop(run);
}

static void on_deadline(int fd, short what, void *context)
{
    (void)fd;
    if (what & EV_TIMEOUT)
        stop(context, STOP_TIMEOUT);
    else
        run_finish(context);
}

static struct run *run_new(struct engine *engine, const struct request *request,
                           const struct run_hooks *hooks)
{
    struct run *run = mem_alloc(sizeof *run);
    run->engine = engine;
    run->request = *request;
    run->hooks = *hooks;
    run->admitted_us = clock_us();
    run->deadline = engine_event(engine, -1, 0, on_deadline, run);
    run->workspace.fd = -1;
    run->captures[STREAM_STDOUT] = capture_new(request->policy->limits.output_bytes);
    run->captures[STREAM_STDERR] = capture_new(request->policy->limits.output_bytes);
    run->findings = json_array();
    run->outputs = json_array();
    run->failure = buf_with_max(FAILURE_MAX);
    run->stopped = request->cancelled ? STOP_CANCELLED : STOP_NONE;
    run->status = -1;
    codec_uuid(run->id);
    TAILQ_INSERT_TAIL(&engine->runs, run, link);
    return run;
}

int run_admit(struct engine *engine, const struct request *request, const struct run_hooks *hooks,
              struct pool *pool, struct run **out, struct err *err)
{
    int rc = check_request(request, err);
    if (rc < 0)
        return rc;
    struct run *run = run_new(engine, request, hooks);
    run->pool = pool ? pool_hold(pool) : NULL;
    if (request->kind != REQUEST_EXEC && !(run->language = language_find(request->language, err)))
        rc = -EINVAL;
    if (rc == 0)
        rc = find_pool(run, err);
    /* A validation runs nothing, so there is nothing to record. */
    if (rc == 0 && request->kind != REQUEST_VALIDATE)
        rc = begin_record(run, err);
    if (rc < 0) {
        run_free(run);
        return rc;
    }
    if (run->language)
        run->code = language_clean(run->language, request->code, &run->cleaned);
    add_warnings(run);
    judge(run);
    *out = run;
    return 0;
}

bool run_is_decided(const struct run *run)
{
    return run->rejected || run->stopped ||
           (run->request.kind == REQUEST_VALIDATE && run->language->kind != LANGUAGE_PYTHON);
}

void run_finish_soon(struct run *run)
{
    event_del(run->deadline);
    event_active(run->deadline, EV_WRITE, 0);
}

uint64_t run_timeout_ms(const struct run *run)
{
    return run->request.timeout_ms ? run->request.timeout_ms
                                   : run->request.policy->limits.timeout_ms;
}

void run_start_deadline(struct run *run)
{
    event_base_update_cache_time(run->engine->events);
    if (run_timeout_ms(run) != UNLIMITED)
        engine_set_timer(run->deadline, run_timeout_ms(run));
}

void run_take_output(struct run *run, enum stream stream, struct bytes data)
{
    capture_add(&run->captures[stream], data);
    if (run->hooks.output)
        run->hooks.output(run->hooks.context, stream, data);
}

void run_take_verdict(struct run *run, const struct frame *frame)
{
    struct bytes rest = frame->pairs, key, value;
    while (frame_next(&rest, &key, &value)) {
        if (!bytes_equal(key, "finding"))
            continue;
        AUTO_FREE char *finding = mem_copy(value.data, value.len);
        char *at;
        long line = strtol(finding, &at, 10), column = strtol(at + (*at == ':'), &at, 10);
        at += *at == ':';
        add_finding(run, line, column, (struct bytes){at, value.len - (size_t)(at - finding)});
    }
    run->rejected =
        run->request.policy->validator.mode == VALIDATOR_BLOCK && json_array_size(run->findings);
}

static void take_rich_output(struct run *run, const struct frame *frame)
{
    struct bytes type = frame_get(frame, "mime_type"), data = frame_get(frame, "data");
    if (!type.len || type.len > 128 || !data.data || run->output_bytes > OUTPUT_BYTES_MAX)
        return;
    run->output_bytes += data.len;
    if (json_array_size(run->outputs) == OUTPUTS_MAX || run->output_bytes > OUTPUT_BYTES_MAX) {
        run->output_bytes = OUTPUT_BYTES_MAX + 1;
        run_warn(run, "only the first %zu outputs were kept", json_array_size(run->outputs));
        return;
    }
    json_array_append_new(run->outputs, json_pack("{so so}", "mime_type", codec_json_text(type),
                                                  "data", codec_json_text(data)));
}

void run_take_frame(struct run *run, const struct frame *frame)
{
    if (bytes_equal(frame->type, "output")) {
        take_rich_output(run, frame);
    } else if (bytes_equal(frame->type, "failure")) {
        buf_free(&run->failure);
        buf_add(&run->failure, frame->pairs.data, frame->pairs.len);
    }
}

void run_warn(struct run *run, const char *format, ...)
{
    char text[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    if (!run->warnings)
        run->warnings = json_array();
    json_array_append_new(run->warnings, codec_json_string(text));
}

void run_finish(struct run *run)
{
    event_del(run->deadline);
    json_auto_t *network = NULL;
    json_auto_t *result = result_make(run, &network);
    json_auto_t *record = NULL;
    struct audit_outcome account = {result, run->captures[STREAM_STDOUT].total,
                                    run->captures[STREAM_STDERR].total, network};
    struct err err;
    bool failed = run->ticket &&
                  audit_finish(run->pool->ledger->audit, run->ticket, &account, &record, &err) < 0;
    if (failed) {
        run_warn(run, "this run is missing from the audit log: %s", err.text);
        json_object_set(result, "warnings", run->warnings);
    }
    const struct run_driver *driver = mem_take(&run->driver);
    struct outcome outcome = {result, record, failed};
    run->hooks.done(run->hooks.context, &outcome);
    if (driver)
        driver->release(run);
    run_free(run);
}

void run_cancel(struct run *run)
{
    stop(run, STOP_CANCELLED);
}

void run_pause_output(struct run *run, bool paused)
{
    if (run->driver)
        run->driver->pause_output(run, paused);
}
