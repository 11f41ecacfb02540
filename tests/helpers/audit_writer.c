/* audit_writer [KEY=VALUE...]: writes an audit log, as the engine would, under those policy keys.
 *
 * Each line of standard input is a JSON command, answered on standard error with "ok" or why not:
 *   {"begin": ID, "code", "agent_id", "tenant", "session_id", "language", "touched"}
 *   {"finish": ID, "result", "stdout_bytes", "network", "reason"}
 *   {"note": ID, ...}          both at once, for what has already happened
 *   {"repeat": N, "result"}    N whole requests
 *   {"die_at": N}              be killed in the Nth change to a file from now on
 *   {"await": true}            wait for all that is pending; the answers, as "ID: ANSWER; ..."
 * With "hurry", a begin or a finish that is not done within its call is answered with "pending". */
#include "audit/audit.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

static json_int_t changes_left;

static bool is_time_to_die(void)
{
    return changes_left && !--changes_left;
}

/* These three stand in for the C library's. */

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
ssize_t pwrite(int fd, const void *data, size_t len, off_t offset)
{
    if (is_time_to_die())
        raise(SIGKILL);
    return syscall(SYS_pwrite64, fd, data, len, offset);
}

ssize_t write(int fd, const void *data, size_t len)
{
    if (fd > STDERR_FILENO && len != sizeof(eventfd_t) && is_time_to_die() &&
        syscall(SYS_write, fd, data, len / 2) >= 0)
        raise(SIGKILL);
    return syscall(SYS_write, fd, data, len);
}

int rename(const char *from, const char *to)
{
    int rc = renameat(AT_FDCWD, from, AT_FDCWD, to);
    if (is_time_to_die())
        raise(SIGKILL);
    return rc;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

struct writer {
    struct policy *policy;
    struct event_base *events;
    struct workers *workers;
    struct audit *audit;
    json_t *tickets;        /* their addresses, by request id */
    struct strlist answers; /* that came since the last were printed */
    bool named;             /* answers say whose they are */
};

struct call {
    struct writer *writer;
    json_t *command; /* which holds the code */
    char id[];
};

static const char *text(const json_t *command, const char *key)
{
    return json_string_value(json_object_get(command, key));
}

static struct call *call_new(struct writer *writer, const char *id, json_t *command)
{
    struct call *call = mem_alloc(sizeof *call + strlen(id) + 1);
    *call = (struct call){writer, json_incref(command)};
    memcpy(call->id, id, strlen(id));
    return call;
}

static void answer(struct call *call, const struct err *err)
{
    bool named = call->writer->named;
    strlist_push(&call->writer->answers, mem_printf("%s%s%s", named ? call->id : "",
                                                    named ? ": " : "", err ? err->text : "ok"));
    json_decref(call->command);
    free(call);
}

static void on_begun(void *context, struct audit_ticket *ticket, const struct err *err)
{
    struct call *call = context;
    if (ticket)
        json_object_set_new(call->writer->tickets, call->id,
                            json_integer((json_int_t)(intptr_t)ticket));
    answer(call, ticket ? NULL : err);
}

static void on_written(void *call, json_t *record, const struct err *err)
{
    answer(call, record ? NULL : err);
}

static struct audit_outcome outcome_of(const json_t *command)
{
    return (struct audit_outcome){
        .result = json_object_get(command, "result"),
        .stdout_bytes = (uint64_t)json_integer_value(json_object_get(command, "stdout_bytes")),
        .network = json_object_get(command, "network"),
        .reason = text(command, "reason"),
    };
}

static void begin(struct writer *writer, const char *id, json_t *command)
{
    AUTO_STRLIST touched = {0};
    const json_t *paths = json_object_get(command, "touched");
    for (size_t i = 0; i < json_array_size(paths); i++)
        strlist_add(&touched, json_string_value(json_array_get(paths, i)));
    struct audit_request request = {
        .request_id = id,
        .agent_id = text(command, "agent_id"),
        .tenant = text(command, "tenant"),
        .session_id = text(command, "session_id"),
        .language = text(command, "language") ? text(command, "language") : "python",
        .policy_hash = writer->policy->hash,
        .code = bytes_of(text(command, "code") ? text(command, "code") : id),
        .touched = paths ? &touched : NULL,
        .tags = {json_object_get(command, "metadata"), .trace_id = text(command, "trace_id")},
    };
    struct audit_outcome outcome = outcome_of(command);
    if (text(command, "note"))
        audit_note(writer->audit, &request, &outcome);
    else
        audit_begin(writer->audit, &request, on_begun, call_new(writer, id, command));
}

static void finish(struct writer *writer, const char *id, json_t *command)
{
    intptr_t ticket = (intptr_t)json_integer_value(json_object_get(writer->tickets, id));
    struct audit_outcome outcome = outcome_of(command);
    json_object_del(writer->tickets, id);
    audit_finish((struct audit_ticket *)ticket, &outcome, on_written,
                 call_new(writer, id, command));
}

/* Waits for the one answer, and keeps it only if it is a failure. */
static bool succeeds(struct writer *writer)
{
    workers_finish(writer->workers);
    bool good = strlist_has(&writer->answers, "ok");
    if (good)
        strlist_free(&writer->answers);
    return good;
}

static void repeat(struct writer *writer, json_t *command)
{
    for (json_int_t left = json_integer_value(json_object_get(command, "repeat")); left > 0;
         left--) {
        char id[CODEC_UUID_SIZE];
        codec_uuid(id);
        begin(writer, id, command);
        if (!succeeds(writer))
            return;
        finish(writer, id, command);
        if (!succeeds(writer))
            return;
    }
}

static void obey(struct writer *writer, json_t *command)
{
    bool hurry = json_object_get(command, "hurry");
    writer->named = json_object_get(command, "await");
    if (json_object_get(command, "die_at"))
        changes_left = json_integer_value(json_object_get(command, "die_at"));
    if (text(command, "begin") || text(command, "note"))
        begin(writer, text(command, text(command, "note") ? "note" : "begin"), command);
    if (text(command, "finish"))
        finish(writer, text(command, "finish"), command);
    repeat(writer, command);
    if (!hurry)
        workers_finish(writer->workers);
    AUTO_FREE char *answers = strlist_join(&writer->answers, "; ");
    fprintf(stderr, "%s\n", writer->answers.count ? answers : hurry ? "pending" : "ok");
    strlist_free(&writer->answers);
}

int main(int argc, char **argv)
{
    AUTO_STRLIST settings = {0};
    for (int i = 1; i < argc; i++)
        strlist_add(&settings, argv[i]);
    struct writer writer = {.events = event_base_new(), .tickets = json_object()};
    struct err err = {"no randomness, or no descriptors"};
    writer.workers = writer.events ? workers_new(writer.events, 4) : NULL;
    int rc = writer.workers ? codec_init() : -EMFILE;
    if (rc == 0)
        rc = policy_load(&(struct policy_sources){.settings = &settings}, &writer.policy, &err);
    if (rc == 0)
        rc = audit_open(writer.policy, writer.workers, &writer.audit, &err);
    fprintf(stderr, "%s\n", rc < 0 ? err.text : "ok");

    AUTO_FREE char *line = NULL;
    for (size_t size = 0; rc == 0 && getline(&line, &size, stdin) > 0;) {
        json_auto_t *command = json_loads(line, JSON_ALLOW_NUL, NULL);
        obey(&writer, command);
    }
    audit_close(writer.audit);
    workers_free(writer.workers);
    event_base_free(writer.events);
    json_decref(writer.tickets);
    policy_release(writer.policy);
    return rc < 0;
}
