#include "audit/sink.h"

#include "audit/stream.h"
#include "base/fd.h"
#include "base/path.h"

#include <stdio.h>
#include <string.h>

/* Standard output belongs to the process, so its chain does too, whichever sinks write to it. */
static struct {
    struct chain_head head;
    bool torn;
} standard_output;

static int fail(const struct sink *sink, int code, struct err *err)
{
    const char *why = strerror(-code);
    if (code == -ENOTSUP && sink->kind == SINK_FILE)
        why = "it is not a regular file (for a stream, use the sink `stdout` or `syslog`)";
    else if (code == -ETIMEDOUT && sink->kind == SINK_FILE)
        why = "another process has held its lock for too long";
    /* The engine's callers read -EINVAL and -EBUSY as their own mistakes. */
    return err_set(err, code == -EINVAL || code == -EBUSY ? -EIO : code,
                   "can't write the audit log %s: %s", sink->name, why);
}

static int open_file(struct sink *sink, const char *path, struct err *err)
{
    sink->log.path = logfile_resolve(path);
    int rc = logfile_follow(&sink->log);
    if (rc < 0)
        return fail(sink, rc, err);
    sink->folder = logfile_folder(sink->log.path);
    rc = journal_open(&sink->journal, sink->folder);
    return rc < 0 ? err_set(err, rc, "can't keep the audit log's journal in %s: %s", sink->folder,
                            strerror(-rc))
                  : 0;
}

/* A stream must work in a container that has nowhere to write. */
static int open_stream(struct sink *sink, struct err *err)
{
    AUTO_FREE char *state = path_user_dir("XDG_STATE_HOME", ".local/state");
    sink->folder = state ? mem_printf("%s/%s.d", state, sink->name) : NULL;
    if (sink->folder && journal_open(&sink->journal, sink->folder) == 0)
        return 0;
    free(mem_take(&sink->folder));
    int rc = journal_open(&sink->journal, NULL);
    return rc < 0 ? fail(sink, rc, err) : 0;
}

int sink_open(struct sink *sink, const struct policy *policy, struct err *err)
{
    const char *name = policy->audit.sink;
    *sink = (struct sink){
        .kind = strcmp(name, "stdout") == 0   ? SINK_STDOUT
                : strcmp(name, "syslog") == 0 ? SINK_SYSLOG
                                              : SINK_FILE,
        .name = mem_strdup(name),
        .journal = {.fd = -1, .lock_fd = -1},
        .log.fd = -1,
        .max_size_bytes = policy->audit.max_size_bytes,
        .syslog_fd = -1,
        .keyed = policy->audit.key_file,
    };
    int rc = sink->keyed ? chain_key_load(&sink->key, policy->audit.key_file, err) : 0;
    if (rc < 0)
        return rc;
    return sink->kind == SINK_FILE ? open_file(sink, name, err) : open_stream(sink, err);
}

void sink_close(struct sink *sink)
{
    journal_close(&sink->journal);
    logfile_close(&sink->log);
    fd_close(&sink->syslog_fd);
    sodium_memzero(&sink->key, sizeof sink->key);
    free(mem_take(&sink->name));
    free(mem_take(&sink->folder));
}

int sink_check(struct sink *sink, bool *renewed, struct err *err)
{
    int rc = 0;
    if (sink->folder && journal_is_deleted(&sink->journal)) {
        rc = journal_open(&sink->journal, sink->folder);
        *renewed = rc == 0;
    }
    if (rc == 0 && sink->kind == SINK_FILE && (rc = logfile_follow(&sink->log)) == 0)
        rc = logfile_reserve(&sink->log);
    if (rc == 0 && sink->kind == SINK_STDOUT)
        rc = stream_check_stdout();
    if (rc == 0 && sink->kind == SINK_SYSLOG)
        rc = stream_check_syslog(&sink->syslog_fd);
    return rc < 0 ? fail(sink, rc, err) : 0;
}

static int confirm(struct sink *sink, struct journal_state *state)
{
    int rc = journal_leave(&sink->journal, (int)state->announced_slot);
    if (rc < 0)
        return rc;
    state->head = state->announced;
    state->announced.seq = 0;
    return journal_save(&sink->journal, state);
}

/* Takes the lock, and settles the record of a writer that died holding it. A stream can't be asked
 * whether that record landed; we take it that it did not, since a double beats a loss. */
static int lock(struct sink *sink, struct journal_state *state)
{
    int rc = journal_lock(&sink->journal, state);
    if (rc < 0 || !state->announced.seq)
        return rc;
    if (sink->kind == SINK_FILE && logfile_ends_with(&sink->log, &state->announced)) {
        /* If it got as far as emptying its slot, that may be another's by now. */
        if (!journal_holds(&sink->journal, (int)state->announced_slot, state->announced_request))
            state->announced_slot = JOURNAL_NO_SLOT;
        rc = confirm(sink, state);
    } else {
        state->announced.seq = 0;
        rc = journal_save(&sink->journal, state);
    }
    if (rc < 0)
        journal_unlock(&sink->journal);
    return rc;
}

/* Leaves the file ready for a line of about `len` bytes, and `state` at the chain's head. */
static int prepare_file(struct sink *sink, struct journal_state *state, size_t len)
{
    struct logfile *log = &sink->log;
    int rc = logfile_follow(log);
    if (rc == 0 && memcmp(&log->end, &state->end, sizeof log->end) != 0) {
        /* Not as the last writer left it. A file that is behind the journal has lost records, and
         * the chain must show that; one that is ahead has outlived its journal. A power cut
         * may tear a confirmed record, whose remains then show it. */
        bool torn;
        struct chain_head last = logfile_last(log, &torn);
        if (last.seq > state->head.seq || (torn && last.seq + 1 == state->head.seq))
            state->head = last;
        if (torn)
            rc = logfile_append(log, bytes_of("\n"));
    }
    if (rc == 0 && log->end.size && log->end.size + len > sink->max_size_bytes)
        rc = logfile_rotate(log, state->head.seq);
    return rc;
}

static int write_line(struct sink *sink, struct bytes line)
{
    if (sink->kind == SINK_FILE)
        return logfile_append(&sink->log, line);
    if (sink->kind == SINK_SYSLOG)
        return stream_write_syslog(&sink->syslog_fd, line);
    return stream_write_stdout(line, &standard_output.torn);
}

static int append_locked(struct sink *sink, struct journal_state *state, json_t *record,
                         struct buf *line, int slot)
{
    bool is_file = sink->kind == SINK_FILE;
    int rc = is_file ? prepare_file(sink, state, line->len + CHAIN_LINK_MAX) : 0;
    if (rc < 0)
        return rc;
    const struct chain_head *after =
        sink->kind == SINK_STDOUT ? &standard_output.head : &state->head;
    bool file_start = is_file && (!sink->log.end.size || !after->seq);
    struct chain_link link = chain_extend(line, after, file_start, sink->keyed ? &sink->key : NULL);
    if (line->overflowed)
        return -EMSGSIZE;

    const char *request_id = json_string_value(json_object_get(record, "request_id"));
    snprintf(state->announced_request, sizeof state->announced_request, "%s",
             request_id ? request_id : "");
    state->announced = link.head;
    state->announced_slot = slot;
    if ((rc = journal_save(&sink->journal, state)) < 0 ||
        (rc = write_line(sink, buf_bytes(line))) < 0)
        return rc;

    if (sink->kind == SINK_STDOUT)
        standard_output.head = link.head;
    state->end = sink->log.end;
    confirm(sink, state); /* the record stands; if this fails, the next writer confirms it */
    json_object_set_new_nocheck(record, "chain", chain_to_json(&link));
    return 0;
}

int sink_append(struct sink *sink, json_t *record, int slot, struct err *err)
{
    AUTO_BUF line = buf_with_max(RECORD_MAX);
    record_add_open(&line, record);
    struct journal_state state;
    int rc = lock(sink, &state);
    if (rc < 0)
        return fail(sink, rc, err);
    rc = append_locked(sink, &state, record, &line, slot);
    journal_unlock(&sink->journal);
    return rc < 0 ? fail(sink, rc, err) : 0;
}

/* All under the lock: a slot whose record has landed must be emptied before it can be adopted. */
int sink_recover(struct sink *sink, struct err *err)
{
    struct journal_state state;
    struct record_start start;
    int rc = lock(sink, &state);
    if (rc < 0)
        return fail(sink, rc, err);
    for (int slot = 0; rc == 0 && journal_adopt(&sink->journal, &slot, &start); slot++) {
        AUTO_BUF line = buf_with_max(RECORD_MAX);
        json_t *record = record_new_interrupted(&start);
        record_add_open(&line, record);
        rc = append_locked(sink, &state, record, &line, slot);
        json_decref(record);
    }
    journal_unlock(&sink->journal);
    return rc < 0 ? fail(sink, rc, err) : 0;
}
