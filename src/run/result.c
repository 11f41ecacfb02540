#include "run/result.h"

#include "base/clock.h"
#include "base/text.h"
#include "egress/egress.h"
#include "explain/denial_list.h"
#include "explain/denials.h"

#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#define EVIDENCE_BYTES (16 * KIB)

enum unit { UNIT_SIZE, UNIT_TIME, UNIT_COUNT };

static const struct limit_words {
    const char *key;
    const char *reported_as;
    size_t offset;
    enum unit unit;
    const char *what;
    const char *advice;
} limit_words[] = {
    {"memory", "memory", offsetof(struct limits, memory_bytes), UNIT_SIZE, "memory",
     "hold less data at a time"},
    {"address_space", "address_space", offsetof(struct limits, address_space_bytes), UNIT_SIZE,
     "memory (address space)", "hold less data at a time"},
    {"cpu_time", "cpu_time", offsetof(struct limits, cpu_time_ms), UNIT_TIME, "CPU time",
     "compute less"},
    {"processes", "processes", offsetof(struct limits, processes), UNIT_COUNT,
     "processes and threads", "start fewer at a time"},
    {"open_files", "open_files", offsetof(struct limits, open_files), UNIT_COUNT, "open files",
     "close files when they are done with"},
    {"file_size", "file_size", offsetof(struct limits, file_size_bytes), UNIT_SIZE, "file size",
     "write smaller files"},
    {"disk", "disk", offsetof(struct limits, disk_bytes), UNIT_SIZE, "disk space", "write less"},
    {"packages", "disk", offsetof(struct limits, packages_bytes), UNIT_SIZE,
     "disk space for packages", "install fewer"},
};

static const char *const overrun_keys[] = {
    [OVERRUN_MEMORY] = "memory", [OVERRUN_CPU_TIME] = "cpu_time", [OVERRUN_PROCESSES] = "processes",
    [OVERRUN_DISK] = "disk",     [OVERRUN_PACKAGES] = "packages",
};

/* What is known once a run has ended. */
struct facts {
    struct run *run;
    const struct limits *limits;
    struct usage usage;
    struct changes changes;
    struct bytes streams[2];
    json_t *denials;
    bool failed;
    const char *inferred_limit;
};

static bool died_of(int status, int signal)
{
    /* A shell reports its child's death as 128 and the signal. */
    return status >= 0 &&
           (WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status) - 128) == signal;
}

/* Limits that someone counted, whatever the program made of it. */
static const char *counted_limit(const struct facts *facts)
{
    const struct run *run = facts->run;
    if (run->limit || !run->sandbox)
        return run->limit;
    if (facts->usage.oom_kills)
        return "memory";
    if (run->sandbox->overrun)
        return overrun_keys[run->sandbox->overrun];
    if (facts->changes.new_bytes > facts->limits->disk_bytes &&
        run->sandbox->pool->layout.writable.count +
            (run->sandbox->plan.settings.level == LEVEL_LANDLOCK))
        return "disk";
    return facts->failed && (facts->usage.refused_forks || run->sandbox->crowded) ? "processes"
                                                                                  : NULL;
}

static const char *likely_limit(const struct facts *facts)
{
    const struct run *run = facts->run;
    const struct limits *limits = facts->limits;
    if (!facts->failed || !run->sandbox || run->stopped)
        return NULL;
    if (limits->cpu_time_ms != UNLIMITED &&
        (died_of(run->status, SIGXCPU) ||
         (died_of(run->status, SIGKILL) && facts->usage.cpu_us / 1000 >= limits->cpu_time_ms)))
        return "cpu_time";
    if (limits->file_size_bytes != UNLIMITED && died_of(run->status, SIGXFSZ))
        return "file_size";
    return facts->inferred_limit           ? facts->inferred_limit
           : sandbox_is_full(run->sandbox) ? "disk"
                                           : NULL;
}

static const struct limit_words *find_limit(const struct facts *facts)
{
    const char *key = counted_limit(facts);
    key = key ? key : likely_limit(facts);
    for (size_t i = 0; key && i < COUNT_OF(limit_words); i++)
        if (strcmp(key, limit_words[i].key) == 0)
            return &limit_words[i];
    return NULL;
}

static void weigh_evidence(struct facts *facts)
{
    const struct run *run = facts->run;
    const struct sandbox *sandbox = run->sandbox;
    const struct layout *layout = &run->pool->layout;
    AUTO_STRLIST writable = {0};
    AUTO_STRLIST readable = {0};
    const char *const own[] = {sandbox->workspace, sandbox->home, sandbox->temp,
                               sandbox->shared_memory, sandbox->packages};
    for (size_t i = 0; i < COUNT_OF(own); i++)
        if (own[i])
            strlist_add(&writable, own[i]);
    strlist_add_all(&writable, &layout->writable);
    strlist_add_all(&readable, &layout->readable);
    strlist_add_all(&readable, &writable);
    if (sandbox->plan.settings.level == LEVEL_NAMESPACES) {
        strlist_add(&readable, "/proc");
        strlist_add(&readable, "/dev/pts");
    }
    struct bytes errors = facts->streams[STREAM_STDERR];
    size_t skipped = errors.len > EVIDENCE_BYTES ? errors.len - EVIDENCE_BYTES : 0;
    struct frame failure = {bytes_of("failure"), buf_bytes(&run->failure)};
    struct evidence evidence = {
        .policy = run->request.policy,
        .level = sandbox->plan.settings.level,
        .workspace = sandbox->workspace,
        .readable = &readable,
        .writable = &writable,
        .guarded = &layout->guarded,
        .failed = facts->failed,
        .errors = {errors.data + skipped, errors.len - skipped},
        .failure = run->failure.len ? &failure : NULL,
        .code = run->request.session ? (struct bytes){0} : run->code,
    };
    if (!denials_own_fault(&evidence))
        json_array_extend(facts->denials, sandbox->denials);
    denials_infer(&evidence, facts->denials);
    facts->inferred_limit = denials_infer_limit(&evidence);
}

static void gather(struct facts *facts, json_t **network)
{
    struct run *run = facts->run;
    struct sandbox *sandbox = run->sandbox;
    if (run->workspace.fd >= 0)
        facts->changes = workspace_changes(&run->workspace, run->request.return_files);
    if (facts->changes.incomplete)
        run_warn(run,
                 "`files` is not whole: there were too many, or they could not all be returned");
    if (!sandbox || !sandbox->ready)
        return;
    facts->usage = sandbox_usage(sandbox);
    facts->usage.cpu_us -=
        facts->usage.cpu_us < run->before.cpu_us ? facts->usage.cpu_us : run->before.cpu_us;
    facts->usage.cpu_us += run->unseen_cpu_us;
    facts->usage.oom_kills -= run->before.oom_kills;
    facts->usage.refused_forks -= run->before.refused_forks;
    if (sandbox->egress)
        *network = egress_collect(sandbox->egress, facts->denials);
    if (run->exec_errno == EACCES && !run->request.policy->any_command)
        denials_add(
            run->request.policy, sandbox->plan.settings.level, "command",
            bytes_of(run->language ? run->language->command[0] : run->request.args.items[0]),
            facts->denials);
    if (!run->rejected && (facts->failed || facts->streams[STREAM_STDERR].len))
        weigh_evidence(facts);
    else
        json_array_extend(facts->denials, sandbox->denials);
}

static void explain_limit(const struct facts *facts, const struct limit_words *limit,
                          struct buf *message)
{
    uint64_t value;
    char amount[TEXT_AMOUNT_SIZE];
    memcpy(&value, (const char *)facts->limits + limit->offset, sizeof value);
    if (value == UNLIMITED) {
        buf_printf(message, "the host ran out of %s; %s", limit->what, limit->advice);
        return;
    }
    if (limit->unit == UNIT_COUNT)
        snprintf(amount, sizeof amount, "%lu", (unsigned long)value);
    else
        (limit->unit == UNIT_SIZE ? text_size : text_duration)(amount, value);
    buf_printf(message,
               "the run went over its limit on %s (%s); %s, or ask the operator to raise limits.%s",
               limit->what, amount, limit->advice, limit->key);
}

static void explain_error(const struct facts *facts, struct buf *message)
{
    const struct run *run = facts->run;
    const char *hint =
        json_string_value(json_object_get(json_array_get(facts->denials, 0), "hint"));
    struct frame failure = {.pairs = buf_bytes(&run->failure)};
    struct bytes type = frame_get(&failure, "type");
    if (hint) {
        buf_add_text(message, hint);
    } else if (run->exec_errno) {
        const char *program =
            run->language ? run->language->command[0] : run->request.args.items[0];
        text_add_escaped(message, program, strnlen(program, 200));
        buf_printf(message, ": %s",
                   run->exec_errno == ENOENT ? "program not found" : strerror(run->exec_errno));
    } else if (WIFSIGNALED(run->status)) {
        buf_printf(message, "the program was killed by signal %d (%s)", WTERMSIG(run->status),
                   strsignal(WTERMSIG(run->status)));
    } else {
        buf_printf(message, "the program exited with code %d", WEXITSTATUS(run->status));
        if (type.len) {
            buf_add_text(message, " after an uncaught ");
            text_add_escaped(message, type.data, type.len < 100 ? type.len : 100);
        }
        buf_add_text(message, facts->streams[STREAM_STDERR].len ? "; see stderr" : "");
    }
}

static void explain_rejection(const json_t *violations, struct buf *message)
{
    for (size_t i = 0; i < json_array_size(violations); i++)
        buf_printf(message, "%s%s",
                   i ? ", " : "rejected: ", json_string_value(json_array_get(violations, i)));
}

/* Returns the status. */
static const char *classify(const struct facts *facts, const json_t *violations,
                            const struct limit_words **limit, struct buf *message)
{
    const struct run *run = facts->run;
    char amount[TEXT_AMOUNT_SIZE];
    if (run->fault.text[0]) {
        buf_printf(message, "fumehood failed, through no fault of the code: %s", run->fault.text);
        return "internal_error";
    }
    if (run->rejected) {
        explain_rejection(violations, message);
        return "rejected";
    }
    if (run->obstacle.text[0]) {
        text_add_escaped(message, run->obstacle.text, strlen(run->obstacle.text));
        return "error";
    }
    if (run->stopped == STOP_CANCELLED) {
        buf_add_text(message, "the run was cancelled");
        return "cancelled";
    }
    if ((*limit = find_limit(facts))) {
        explain_limit(facts, *limit, message);
        return "limit";
    }
    if (run->stopped == STOP_TIMEOUT) {
        buf_printf(message,
                   "the run reached its timeout of %s and was stopped; do less in one run, or ask "
                   "for a longer timeout",
                   text_duration(amount, run_timeout_ms(run)));
        return "timeout";
    }
    if (!facts->failed)
        return "ok";
    if (run->status < 0) {
        buf_add_text(
            message,
            "fumehood failed, through no fault of the code: the sandbox was killed from outside");
        return "internal_error";
    }
    explain_error(facts, message);
    return "error";
}

static void put(json_t *object, const char *key, json_t *value)
{
    json_object_set_new_nocheck(object, key, value);
}

static json_t *describe_usage(const struct facts *facts)
{
    json_t *usage = json_object();
    put(usage, "wall_ms", json_real((double)(clock_us() - facts->run->admitted_us) / 1000));
    put(usage, "cpu_ms", json_real((double)facts->usage.cpu_us / 1000));
    put(usage, "peak_memory_bytes", json_integer((json_int_t)facts->usage.peak_bytes));
    return usage;
}

static void put_ending(json_t *result, const struct facts *facts)
{
    const struct run *run = facts->run;
    json_t *violations = json_array();
    for (size_t i = 0; i < json_array_size(run->findings); i++)
        json_array_append(violations, json_object_get(json_array_get(run->findings, i), "text"));
    const struct limit_words *limit = NULL;
    AUTO_BUF message = buf_with_max(MIB);
    put(result, "status", json_string_nocheck(classify(facts, violations, &limit, &message)));
    if (message.len && run->postscript)
        buf_printf(&message, "; %s", run->postscript);
    /* The signal with which we stop a program says nothing about it. */
    bool own_end = run->status >= 0 && !run->stopped && !run->rejected && !run->fault.text[0];
    put(result, "exit_code",
        own_end && WIFEXITED(run->status) ? json_integer(WEXITSTATUS(run->status)) : json_null());
    put(result, "signal",
        own_end && WIFSIGNALED(run->status) ? json_integer(WTERMSIG(run->status)) : json_null());
    put(result, "limit", codec_json_string(limit ? limit->reported_as : NULL));
    put(result, "message", codec_json_string(message.data));
    put(result, "violations", violations);
}

static void put_optional(json_t *result, const struct facts *facts)
{
    const struct run *run = facts->run;
    if (run->request.raw_output) {
        put(result, "stdout_base64", codec_json_base64(facts->streams[STREAM_STDOUT]));
        put(result, "stderr_base64", codec_json_base64(facts->streams[STREAM_STDERR]));
    }
    if (run->request.kind == REQUEST_VALIDATE)
        put(result, "findings", json_incref(run->findings));
    if (run->warnings)
        put(result, "warnings", json_incref(run->warnings));
    if (run->extra)
        json_object_update(result, run->extra);
}

json_t *result_make(struct run *run, json_t **network)
{
    AUTO_BUF out = {0};
    AUTO_BUF errors = {0};
    struct facts facts = {
        .run = run,
        .limits = &run->request.policy->limits,
        .streams = {capture_bytes(&run->captures[STREAM_STDOUT], &out),
                    capture_bytes(&run->captures[STREAM_STDERR], &errors)},
        .denials = json_array(),
        .failed = run->stopped ||
                  (run->status != 0 && (run->sandbox || run->request.kind != REQUEST_VALIDATE)),
    };
    gather(&facts, network);

    json_t *result = json_object();
    put(result, "request_id", json_string_nocheck(run->id));
    put_ending(result, &facts);
    put(result, "stdout", codec_json_text(facts.streams[STREAM_STDOUT]));
    put(result, "stderr", codec_json_text(facts.streams[STREAM_STDERR]));
    put(result, "truncated",
        json_boolean(capture_is_cut(&run->captures[STREAM_STDOUT]) ||
                     capture_is_cut(&run->captures[STREAM_STDERR])));
    put(result, "denials", facts.denials);
    put(result, "outputs", json_incref(run->outputs));
    put(result, "files", facts.changes.files ? facts.changes.files : json_array());
    put(result, "usage", describe_usage(&facts));
    put(result, "isolation",
        run->sandbox ? sandbox_isolation(run->sandbox) : json_incref(run->pool->isolation[0]));
    put_optional(result, &facts);
    return result;
}
