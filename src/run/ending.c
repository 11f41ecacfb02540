#include "run/ending.h"

#include "base/member.h"
#include "base/text.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>

#define OUR_FAULT "fumehood failed, through no fault of the code: "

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

static bool died_of(int status, int signal)
{
    /* A shell reports its child's death as 128 and the signal. */
    return status >= 0 &&
           (WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status) - 128) == signal;
}

bool ending_may_be_a_kill(int status)
{
    return status < 0 || died_of(status, SIGKILL);
}

static const struct limits *limits_of(const struct ending_facts *facts)
{
    return &facts->program->request.policy->limits;
}

/* Limits that someone counted, whatever the program made of it. */
static const char *counted_limit(const struct ending_facts *facts)
{
    if (facts->end->limit)
        return facts->end->limit;
    if (facts->usage.oom_kills)
        return "memory";
    if (facts->overrun)
        return overrun_keys[facts->overrun];
    return facts->failed && (facts->usage.refused_forks || facts->crowded) ? "processes" : NULL;
}

static const char *likely_limit(const struct ending_facts *facts)
{
    const struct limits *limits = limits_of(facts);
    int status = facts->end->status;
    if (!facts->failed || !facts->had_box || facts->stopped || facts->is_lost)
        return NULL;
    if (limits->cpu_time_ms != UNLIMITED &&
        (died_of(status, SIGXCPU) ||
         (died_of(status, SIGKILL) && facts->usage.cpu_us / 1000 >= limits->cpu_time_ms)))
        return "cpu_time";
    if (limits->file_size_bytes != UNLIMITED && died_of(status, SIGXFSZ))
        return "file_size";
    return facts->inferred_limit ? facts->inferred_limit : facts->is_full ? "disk" : NULL;
}

static const struct limit_words *words_for(const char *key)
{
    for (size_t i = 0; key && i < COUNT_OF(limit_words); i++)
        if (strcmp(key, limit_words[i].key) == 0)
            return &limit_words[i];
    return NULL;
}

/* NULL if the policy sets no such limit. */
static char *name_limit(const struct limit_words *limit, const struct limits *limits)
{
    uint64_t value;
    char amount[TEXT_AMOUNT_SIZE];
    memcpy(&value, (const char *)limits + limit->offset, sizeof value);
    if (value == UNLIMITED)
        return NULL;
    if (limit->unit == UNIT_COUNT)
        snprintf(amount, sizeof amount, "%lu", (unsigned long)value);
    else
        (limit->unit == UNIT_SIZE ? text_size : text_duration)(amount, value);
    return mem_printf("%s (%s)", limit->what, amount);
}

char *ending_name_overrun(enum overrun overrun, const struct limits *limits)
{
    const struct limit_words *limit = words_for(overrun_keys[overrun]);
    char *name = name_limit(limit, limits);
    return name ? name : mem_strdup(limit->what);
}

static void explain_limit(const struct limit_words *limit, const struct limits *limits,
                          struct buf *message)
{
    AUTO_FREE char *name = name_limit(limit, limits);
    if (name)
        buf_printf(message,
                   "the run went over its limit on %s; %s, or ask the operator to raise limits.%s",
                   name, limit->advice, limit->key);
    else
        buf_printf(message, "the host ran out of %s; %s", limit->what, limit->advice);
}

static void explain_error(const struct ending_facts *facts, const struct transcript *transcript,
                          struct buf *message)
{
    const struct run_end *end = facts->end;
    struct bytes type =
        frame_get(&(struct frame){.pairs = buf_bytes(&transcript->failure)}, "type");
    if (facts->host_is_full) {
        buf_add_text(message, "the host has no disk space left for the run's files, though the run "
                              "was within its own limit; ask the operator to free some");
    } else if (facts->hint) {
        buf_add_text(message, facts->hint);
    } else if (end->exec_errno) {
        const char *command = program_command(facts->program);
        text_add_escaped(message, command, strnlen(command, 200));
        buf_printf(message, ": %s",
                   end->exec_errno == ENOENT ? "program not found" : strerror(end->exec_errno));
    } else if (WIFSIGNALED(end->status)) {
        buf_printf(message, "the program was killed by signal %d (%s)", WTERMSIG(end->status),
                   strsignal(WTERMSIG(end->status)));
        char amount[TEXT_AMOUNT_SIZE];
        uint64_t stack = limits_of(facts)->stack_bytes;
        if (WTERMSIG(end->status) == SIGSEGV && stack != UNLIMITED)
            buf_printf(message, "; it may have needed more than limits.stack (%s)",
                       text_size(amount, stack));
    } else {
        buf_printf(message, "the program exited with code %d", WEXITSTATUS(end->status));
        if (type.len) {
            buf_add_text(message, " after an uncaught ");
            text_add_escaped(message, type.data, type.len < 100 ? type.len : 100);
        }
        buf_add_text(message, transcript->streams[STREAM_STDERR].total ? "; see stderr" : "");
    }
}

/* Returns the status, where something kept the program from running its course; otherwise NULL. */
static const char *explain_hindrance(const struct ending_facts *facts, const json_t *findings,
                                     struct buf *message)
{
    const struct run_end *end = facts->end;
    if (end->fault.text[0]) {
        buf_printf(message, OUR_FAULT "%s", end->fault.text);
        return "internal_error";
    }
    if (facts->rejected) {
        for (size_t i = 0; i < json_array_size(findings); i++)
            buf_printf(message, "%s%s",
                       i ? ", " : "rejected: ", member_text(json_array_get(findings, i), "text"));
        return "rejected";
    }
    if (end->obstacle.text[0]) {
        text_add_escaped(message, end->obstacle.text, strlen(end->obstacle.text));
        return "error";
    }
    if (facts->stopped == STOP_CANCELLED) {
        buf_add_text(message, "the run was cancelled");
        return "cancelled";
    }
    return NULL;
}

static const char *explain_course(const struct ending_facts *facts,
                                  const struct transcript *transcript, struct run_verdict *verdict)
{
    char amount[TEXT_AMOUNT_SIZE];
    const char *key = counted_limit(facts);
    const struct limit_words *limit = words_for(key ? key : likely_limit(facts));
    if (limit) {
        explain_limit(limit, limits_of(facts), &verdict->message);
        verdict->limit = limit->reported_as;
        return "limit";
    }
    if (facts->stopped == STOP_TIMEOUT) {
        buf_printf(&verdict->message,
                   "the run reached its timeout of %s and was stopped; do less in one run, or ask "
                   "for a longer timeout",
                   text_duration(amount, request_timeout_ms(&facts->program->request)));
        return "timeout";
    }
    if (!facts->failed)
        return "ok";
    if (facts->end->status < 0 || facts->is_lost) {
        buf_add_text(&verdict->message, OUR_FAULT "the sandbox was killed from outside");
        return "internal_error";
    }
    explain_error(facts, transcript, &verdict->message);
    return "error";
}

struct run_verdict ending_judge(const struct ending_facts *facts,
                                const struct transcript *transcript)
{
    const struct run_end *end = facts->end;
    /* The signal with which we stop a program says nothing about it. */
    struct run_verdict verdict = {
        .message = buf_with_max(MIB),
        .own_end = end->status >= 0 && !facts->stopped && !facts->rejected && !facts->is_lost &&
                   !end->fault.text[0],
    };
    verdict.status = explain_hindrance(facts, transcript->findings, &verdict.message);
    if (!verdict.status)
        verdict.status = explain_course(facts, transcript, &verdict);
    if (verdict.message.len && end->postscript && !facts->rejected)
        buf_printf(&verdict.message, "; %s", end->postscript);
    return verdict;
}
