/* audit_writer [KEY=VALUE...]: writes an audit log, as the engine would, under those policy keys.
 *
 * Each line of standard input is a JSON command, answered on standard error with "ok" or why not:
 *   {"begin": ID, "code", "agent_id", "tenant", "session_id", "language", "touched"}
 *   {"finish": ID, "result", "stdout_bytes", "network", "reason"}
 *   {"repeat": N, "result"}    N whole requests
 *   {"die_at": N}              be killed in the Nth change to a file from now on */
#include "audit/audit.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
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
    if (fd > STDERR_FILENO && is_time_to_die() && syscall(SYS_write, fd, data, len / 2) >= 0)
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
    struct audit *audit;
    json_t *tickets; /* their addresses, by request id */
};

static const char *text(const json_t *command, const char *key)
{
    return json_string_value(json_object_get(command, key));
}

static int begin(struct writer *writer, const char *id, const json_t *command, struct err *err)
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
    };
    struct audit_ticket *ticket;
    int rc = audit_begin(writer->audit, &request, &ticket, err);
    if (rc == 0)
        json_object_set_new(writer->tickets, id, json_integer((json_int_t)(intptr_t)ticket));
    return rc;
}

static int finish(struct writer *writer, const char *id, const json_t *command, struct err *err)
{
    intptr_t ticket = (intptr_t)json_integer_value(json_object_get(writer->tickets, id));
    struct audit_outcome outcome = {
        .result = json_object_get(command, "result"),
        .stdout_bytes = (uint64_t)json_integer_value(json_object_get(command, "stdout_bytes")),
        .network = json_object_get(command, "network"),
        .reason = text(command, "reason"),
    };
    json_object_del(writer->tickets, id);
    return audit_finish(writer->audit, (struct audit_ticket *)ticket, &outcome, NULL, err);
}

static int obey(struct writer *writer, const json_t *command, struct err *err)
{
    if (text(command, "begin"))
        return begin(writer, text(command, "begin"), command, err);
    if (text(command, "finish"))
        return finish(writer, text(command, "finish"), command, err);
    changes_left = json_integer_value(json_object_get(command, "die_at"));
    int rc = 0;
    for (json_int_t left = json_integer_value(json_object_get(command, "repeat"));
         rc == 0 && left > 0; left--) {
        char id[CODEC_UUID_SIZE];
        codec_uuid(id);
        if ((rc = begin(writer, id, command, err)) == 0)
            rc = finish(writer, id, command, err);
    }
    return rc;
}

int main(int argc, char **argv)
{
    AUTO_STRLIST settings = {0};
    for (int i = 1; i < argc; i++)
        strlist_add(&settings, argv[i]);
    struct writer writer = {0};
    struct err err = {"no randomness"};
    int rc = codec_init();
    if (rc == 0)
        rc = policy_load(&(struct policy_sources){.settings = &settings}, &writer.policy, &err);
    if (rc == 0)
        rc = audit_open(writer.policy, &writer.audit, &err);
    fprintf(stderr, "%s\n", rc < 0 ? err.text : "ok");

    writer.tickets = json_object();
    AUTO_FREE char *line = NULL;
    for (size_t size = 0; rc == 0 && getline(&line, &size, stdin) > 0;) {
        json_t *command = json_loads(line, JSON_ALLOW_NUL, NULL);
        fprintf(stderr, "%s\n", obey(&writer, command, &err) < 0 ? err.text : "ok");
        json_decref(command);
    }
    audit_close(writer.audit);
    json_decref(writer.tickets);
    policy_release(writer.policy);
    return rc < 0;
}
