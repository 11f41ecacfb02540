#include "audit/sink.h"

#include "audit/logfile.h"
#include "audit/stream.h"
#include "base/fd.h"
#include "base/path.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/queue.h>

/* Once a wait has been in vain, those in line behind it are not made to wait as long again. */
#define STALLED_PATIENCE_MS 5

enum sink_kind { SINK_FILE, SINK_STDOUT, SINK_SYSLOG };

struct debt {
    STAILQ_ENTRY(debt) link;
    struct sink_record record;
};

struct sink {
    enum sink_kind kind;
    char *name; /* for messages */
    char *folder;
    struct journal *journal;
    unsigned journal_serial;
    struct logfile *log; /* NULL for a stream */
    uint64_t max_size_bytes;
    int syslog_fd;
    bool keyed;
    struct chain_key key;
    STAILQ_HEAD(, debt) debts; /* oldest first */
    bool stalled;
};

/* Standard output belongs to the process, so its chain does too, whichever sinks write to it. */
static struct {
    pthread_mutex_t lock;
    struct chain_head head;
    bool torn;
} standard_output = {PTHREAD_MUTEX_INITIALIZER};

static int fail(const struct sink *sink, int code, struct err *err)
{
    const char *why = strerror(-code);
    if (code == -ENOTSUP && sink->kind == SINK_FILE)
        why = "it is not a regular file (for a stream, use the sink `stdout` or `syslog`)";
    else if (code == -ETIMEDOUT)
        why = sink->kind == SINK_FILE ? "another process has held its lock for too long"
                                      : "its reader has stalled";
    return err_set(err, code, "can't write the audit log %s: %s", sink->name, why);
}

static unsigned patience(const struct sink *sink, unsigned usual_ms)
{
    return sink->stalled ? STALLED_PATIENCE_MS : usual_ms;
}

static int confirm(struct sink *sink, struct journal_state *state)
{
    int rc = journal_leave(sink->journal, (int)state->announced_slot);
    if (rc < 0)
        return rc;
    state->head = state->announced;
    state->announced.seq = 0;
    return journal_save(sink->journal, state);
}

/* The record of a writer that died holding the lock. A stream can't be asked whether it landed; we
 * take it that it did not, since a double beats a loss. */
static int settle(struct sink *sink, struct journal_state *state)
{
    if (!sink->log || !logfile_ends_with(sink->log, &state->announced)) {
        state->announced.seq = 0;
        return journal_save(sink->journal, state);
    }
    /* If it got as far as emptying its slot, that may be another's by now. */
    if (!journal_holds(sink->journal, (int)state->announced_slot, state->announced_request))
        state->announced_slot = JOURNAL_NO_SLOT;
    return confirm(sink, state);
}

static int lock(struct sink *sink, struct journal_state *state, bool briefly)
{
    int rc = journal_lock(sink->journal, briefly ? 0 : patience(sink, JOURNAL_PATIENCE_MS), state);
    if (rc < 0 || !state->announced.seq)
        return rc;
    rc = briefly ? -EAGAIN : settle(sink, state);
    if (rc < 0)
        journal_unlock(sink->journal);
    return rc;
}

/* For a file that is not as the last writer left it. One that is behind the journal has lost
 * records, and the chain must show that; one that is ahead has outlived its journal. A power cut
 * may tear a confirmed record, whose remains then show it. */
static int catch_up(struct logfile *log, struct journal_state *state)
{
    bool torn;
    struct chain_head last = logfile_last(log, &torn);
    if (last.seq > state->head.seq || (torn && last.seq + 1 == state->head.seq))
        state->head = last;
    return torn ? logfile_append(log, bytes_of("\n")) : 0;
}

/* Leaves the file ready for a line of about `len` bytes, and `state` at the chain's head. */
static int prepare_file(struct sink *sink, struct journal_state *state, size_t len, bool briefly)
{
    int rc = logfile_follow(sink->log, briefly);
    struct log_end end = logfile_end(sink->log);
    if (rc == 0 && memcmp(&end, &state->end, sizeof end) != 0)
        rc = briefly && end.size ? -EAGAIN : catch_up(sink->log, state);
    uint64_t size = logfile_end(sink->log).size;
    if (rc == 0 && size && size + len > sink->max_size_bytes)
        rc = briefly ? -EAGAIN : logfile_rotate(sink->log, state->head.seq);
    return rc;
}

static int write_line(struct sink *sink, struct bytes line)
{
    unsigned patience_ms = patience(sink, STREAM_PATIENCE_MS);
    if (sink->kind == SINK_FILE)
        return logfile_append(sink->log, line);
    if (sink->kind == SINK_SYSLOG)
        return stream_write_syslog(&sink->syslog_fd, line, patience_ms);
    return stream_write_stdout(line, &standard_output.torn, patience_ms);
}

/* Writes the record that follows `after`, and moves that on. */
static int write_after(struct sink *sink, struct journal_state *state, struct chain_head *after,
                       struct sink_record *record, struct chain_link *link)
{
    size_t open_len = record->line.len;
    bool file_start = sink->log && (!logfile_end(sink->log).size || !after->seq);
    *link = chain_extend(&record->line, after, file_start, sink->keyed ? &sink->key : NULL);
    memcpy(state->announced_request, record->request_id, sizeof state->announced_request);
    state->announced = link->head;
    state->announced_slot =
        record->slot.journal_serial == sink->journal_serial ? record->slot.number : JOURNAL_NO_SLOT;
    int rc = record->line.overflowed ? -EMSGSIZE : journal_save(sink->journal, state);
    if (rc == 0)
        rc = write_line(sink, buf_bytes(&record->line));
    buf_truncate(&record->line, open_len);
    if (rc == 0)
        *after = link->head;
    return rc;
}

static int append_locked(struct sink *sink, struct journal_state *state, struct sink_record *record,
                         bool briefly, struct chain_link *link)
{
    int rc = sink->log ? prepare_file(sink, state, record->line.len + CHAIN_LINK_MAX, briefly) : 0;
    if (rc == 0 && sink->kind == SINK_STDOUT) {
        pthread_mutex_lock(&standard_output.lock);
        rc = write_after(sink, state, &standard_output.head, record, link);
        pthread_mutex_unlock(&standard_output.lock);
    } else if (rc == 0) {
        rc = write_after(sink, state, &state->head, record, link);
    }
    if (rc < 0)
        return rc;
    if (sink->log)
        state->end = logfile_end(sink->log);
    confirm(sink, state); /* the record stands; if this fails, the next writer confirms it */
    return 0;
}

/* No write to a stream is sure not to wait. */
static int append(struct sink *sink, struct sink_record *record, bool briefly,
                  struct chain_link *link)
{
    struct journal_state state;
    int rc = briefly && !sink->log ? -EAGAIN : lock(sink, &state, briefly);
    if (rc == 0) {
        rc = append_locked(sink, &state, record, briefly, link);
        journal_unlock(sink->journal);
    }
    sink->stalled = rc == -ETIMEDOUT && !briefly;
    return rc;
}

static void drop_oldest_debt(struct sink *sink)
{
    struct debt *debt = STAILQ_FIRST(&sink->debts);
    STAILQ_REMOVE_HEAD(&sink->debts, link);
    buf_free(&debt->record.line);
    free(debt);
}

static int pay_debts(struct sink *sink, bool briefly)
{
    for (struct debt *debt; (debt = STAILQ_FIRST(&sink->debts)); drop_oldest_debt(sink)) {
        int rc = briefly ? -EAGAIN : append(sink, &debt->record, false, &(struct chain_link){0});
        if (rc < 0)
            return rc;
    }
    return 0;
}

int sink_append(struct sink *sink, struct sink_record *record, bool briefly,
                struct chain_link *link, struct err *err)
{
    int rc = pay_debts(sink, briefly);
    if (rc == 0)
        rc = append(sink, record, briefly, link);
    if (rc < 0 && !briefly) {
        struct debt *debt = mem_alloc(sizeof *debt);
        debt->record = *record;
        record->line = (struct buf){0};
        STAILQ_INSERT_TAIL(&sink->debts, debt, link);
    }
    return rc < 0 ? fail(sink, rc, err) : 0;
}

static int open_journal(struct sink *sink)
{
    struct journal *journal;
    int rc = journal_open(sink->folder, &journal);
    if (rc < 0)
        return rc;
    journal_close(sink->journal);
    sink->journal = journal;
    sink->journal_serial++;
    return 0;
}

static int check_outlet(struct sink *sink, bool briefly)
{
    if (sink->kind == SINK_STDOUT)
        return stream_check_stdout();
    if (sink->kind == SINK_SYSLOG)
        return briefly && sink->syslog_fd < 0
                   ? -EAGAIN
                   : stream_check_syslog(&sink->syslog_fd, patience(sink, STREAM_PATIENCE_MS));
    int rc = logfile_follow(sink->log, briefly);
    return rc < 0 ? rc : logfile_reserve(sink->log);
}

int sink_check(struct sink *sink, bool briefly, struct err *err)
{
    int rc = sink->folder && journal_is_deleted(sink->journal) ? open_journal(sink) : 0;
    if (rc == 0 && (rc = check_outlet(sink, briefly)) == -ETIMEDOUT)
        sink->stalled = true;
    if (rc == 0)
        rc = pay_debts(sink, briefly);
    return rc < 0 ? fail(sink, rc, err) : 0;
}

int sink_enter(struct sink *sink, const struct record_start *start, bool briefly,
               struct sink_slot *slot, struct err *err)
{
    int number = journal_enter(sink->journal, start, briefly);
    if (number < 0)
        return err_set(err, number, "can't write the journal of the audit log %s: %s", sink->name,
                       strerror(-number));
    *slot = (struct sink_slot){number, sink->journal_serial};
    return 0;
}

static int write_interrupted(struct sink *sink, struct journal_state *state,
                             const struct record_start *start, int slot)
{
    json_auto_t *json = record_new_interrupted(start);
    struct sink_record record = {buf_with_max(RECORD_MAX), .slot = {slot, sink->journal_serial}};
    memcpy(record.request_id, start->request_id, sizeof record.request_id);
    record_add_open(&record.line, json);
    int rc = append_locked(sink, state, &record, false, &(struct chain_link){0});
    buf_free(&record.line);
    return rc;
}

/* All under the lock: a slot whose record has landed must be emptied before it can be adopted. */
static int recover(struct sink *sink, struct err *err)
{
    struct journal_state state;
    struct record_start start;
    int rc = lock(sink, &state, false);
    if (rc < 0)
        return fail(sink, rc, err);
    for (int slot = 0; rc == 0 && journal_adopt(sink->journal, &slot, &start); slot++)
        rc = write_interrupted(sink, &state, &start, slot);
    journal_unlock(sink->journal);
    return rc < 0 ? fail(sink, rc, err) : 0;
}

static int open_file(struct sink *sink, struct err *err)
{
    sink->log = logfile_new(sink->name);
    int rc = logfile_follow(sink->log, false);
    if (rc < 0)
        return fail(sink, rc, err);
    sink->folder = logfile_folder(logfile_path(sink->log));
    rc = open_journal(sink);
    return rc < 0 ? err_set(err, rc, "can't keep the audit log's journal in %s: %s", sink->folder,
                            strerror(-rc))
                  : 0;
}

/* A stream must work in a container that has nowhere to write. */
static int open_stream(struct sink *sink, struct err *err)
{
    AUTO_FREE char *state = path_user_dir("XDG_STATE_HOME", ".local/state");
    sink->folder = state ? mem_printf("%s/%s.d", state, sink->name) : NULL;
    if (sink->folder && open_journal(sink) == 0)
        return 0;
    free(mem_take(&sink->folder));
    int rc = open_journal(sink);
    return rc < 0 ? fail(sink, rc, err) : 0;
}

int sink_open(const struct policy *policy, struct sink **out, struct err *err)
{
    const char *name = policy->audit.sink;
    struct sink *sink = mem_alloc(sizeof *sink);
    *sink = (struct sink){
        .kind = strcmp(name, "stdout") == 0   ? SINK_STDOUT
                : strcmp(name, "syslog") == 0 ? SINK_SYSLOG
                                              : SINK_FILE,
        .name = mem_strdup(name),
        .max_size_bytes = policy->audit.max_size_bytes,
        .syslog_fd = -1,
        .keyed = policy->audit.key_file,
        .debts = STAILQ_HEAD_INITIALIZER(sink->debts),
    };
    int rc = sink->keyed ? chain_key_load(&sink->key, policy->audit.key_file, err) : 0;
    if (rc == 0)
        rc = sink->kind == SINK_FILE ? open_file(sink, err) : open_stream(sink, err);
    if (rc == 0)
        rc = recover(sink, err);
    if (rc < 0)
        sink_close(mem_take(&sink));
    *out = sink;
    return rc;
}

void sink_close(struct sink *sink)
{
    if (!sink)
        return;
    pay_debts(sink, false);
    while (!STAILQ_EMPTY(&sink->debts))
        drop_oldest_debt(sink);
    journal_close(sink->journal);
    logfile_free(sink->log);
    fd_close(&sink->syslog_fd);
    sodium_memzero(&sink->key, sizeof sink->key);
    free(sink->name);
    free(sink->folder);
    free(sink);
}

const char *sink_file(const struct sink *sink)
{
    return sink->log ? logfile_path(sink->log) : NULL;
}

const char *sink_folder(const struct sink *sink)
{
    return sink->folder;
}
