#include "session/processes.h"

#include "base/clock.h"
#include "io/loop.h"
#include "session/background.h"

#include <errno.h>
#include <string.h>

struct entry {
    TAILQ_ENTRY(entry) link;
    struct background *process;
    uint64_t furthest[2]; /* that any read has come */
    TAILQ_HEAD(, process_call) calls;
};

struct processes {
    const struct session_parts *parts;
    TAILQ_HEAD(, entry) entries;
    size_t count;
};

struct process_call {
    TAILQ_ENTRY(process_call) link;
    struct gate *gate;
    struct entry *entry;
    struct process_question question;
    struct session_reply reply;
    struct event *look;
    uint64_t until_ms;
    bool abandoned;
};

struct processes *processes_new(const struct session_parts *parts)
{
    struct processes *processes = mem_alloc(sizeof *processes);
    *processes = (struct processes){parts, TAILQ_HEAD_INITIALIZER(processes->entries)};
    return processes;
}

static void forget(struct processes *processes, struct entry *entry)
{
    TAILQ_REMOVE(&processes->entries, entry, link);
    processes->count--;
    background_free(entry->process);
    free(entry);
}

void processes_free(struct processes *processes)
{
    for (struct entry *entry = TAILQ_FIRST(&processes->entries), *next; entry; entry = next) {
        next = TAILQ_NEXT(entry, link);
        forget(processes, entry);
    }
    free(processes);
}

static void on_changed(void *context)
{
    const struct entry *entry = context;
    const struct process_call *call;
    TAILQ_FOREACH (call, &entry->calls, link)
        loop_wake(call->look);
}

static struct entry *oldest_ended(const struct processes *processes)
{
    struct entry *entry;
    TAILQ_FOREACH (entry, &processes->entries, link)
        if (background_is_settled(entry->process) && TAILQ_EMPTY(&entry->calls))
            break;
    return entry;
}

int processes_start(struct processes *processes, const struct request *request,
                    struct pty_size terminal, struct session_reply reply, struct err *err)
{
    struct entry *old = processes->count < PROCESSES_MAX ? NULL : oldest_ended(processes);
    if (processes->count == PROCESSES_MAX && !old)
        return err_refuse(err, ERR_BUSY, "%d processes are running, the most there may be; end one",
                          PROCESSES_MAX);
    struct entry *entry = mem_alloc(sizeof *entry);
    TAILQ_INIT(&entry->calls);
    struct background_order order = {processes->parts, request, terminal, reply, on_changed, entry};
    int rc = background_start(&order, &entry->process, err);
    if (rc < 0) {
        free(entry);
        return rc;
    }
    if (old)
        forget(processes, old);
    TAILQ_INSERT_TAIL(&processes->entries, entry, link);
    processes->count++;
    return 0;
}

static struct entry *find(const struct processes *processes, const char *id, struct err *err)
{
    struct entry *entry;
    gate_touch(processes->parts->gate);
    TAILQ_FOREACH (entry, &processes->entries, link)
        if (background_is_known(entry->process) && strcmp(background_id(entry->process), id) == 0)
            return entry;
    err_refuse(err, ERR_NOT_FOUND,
               "the session has no process \"%.40s\"; it remembers %d, and forgets the oldest of "
               "those that have ended",
               id, PROCESSES_MAX);
    return NULL;
}

json_t *processes_describe(struct processes *processes, const char *id, struct err *err)
{
    const struct entry *entry = find(processes, id, err);
    return entry ? background_describe(entry->process) : NULL;
}

json_t *processes_list(struct processes *processes)
{
    json_t *list = json_array();
    const struct entry *entry;
    gate_touch(processes->parts->gate);
    TAILQ_FOREACH (entry, &processes->entries, link)
        if (background_is_known(entry->process))
            json_array_append_new(list, background_describe(entry->process));
    return json_pack("{so}", "processes", list);
}

int processes_signal(struct processes *processes, const char *id, int signal, struct err *err)
{
    const struct entry *entry = find(processes, id, err);
    if (entry)
        background_signal(entry->process, signal);
    return entry ? 0 : -ENOENT;
}

int processes_resize(struct processes *processes, const char *id, struct pty_size size,
                     struct err *err)
{
    const struct entry *entry = find(processes, id, err);
    if (!entry)
        return -ENOENT;
    int rc = process_streams_resize(background_streams(entry->process), size);
    if (rc == 0 || !background_is_running(entry->process))
        return 0;
    return rc == -ENOTTY
               ? err_refuse(err, ERR_INVALID, "the process has no terminal; start it with tty")
               : err_set(err, rc, "can't resize the terminal: %s", strerror(-rc));
}

void processes_kill_leader(struct processes *processes, const char *id)
{
    const struct entry *entry = find(processes, id, NULL);
    if (entry)
        background_kill_leader(entry->process);
}

void processes_pause(struct processes *processes, const char *id, bool paused)
{
    const struct entry *entry = find(processes, id, NULL);
    if (entry && background_is_running(entry->process))
        process_streams_pause(background_streams(entry->process), paused);
}

/* Each of these tries once. -EAGAIN, which they never give when it is `due`, is to wait on. */

static int try_read(struct process_call *call, bool due, json_t **answer, struct err *err)
{
    (void)err;
    struct entry *entry = call->entry;
    const struct process_streams *streams = background_streams(entry->process);
    bool running = !background_result(entry->process), is_news = !running;
    struct log_piece pieces[2];
    for (int i = STREAM_STDOUT; i <= STREAM_STDERR; i++) {
        uint64_t offset = call->question.offsets[i];
        pieces[i] =
            log_buffer_since(process_streams_log(streams, i),
                             offset == PROCESS_UNREAD ? entry->furthest[i] : offset, !running);
        is_news |= pieces[i].data.len || pieces[i].dropped;
    }
    if (!is_news && !due)
        return -EAGAIN;
    const struct log_piece *out = &pieces[STREAM_STDOUT], *errors = &pieces[STREAM_STDERR];
    for (int i = STREAM_STDOUT; i <= STREAM_STDERR && !call->question.only_looks; i++)
        entry->furthest[i] = pieces[i].next;
    uint64_t dropped = out->dropped + errors->dropped;
    *answer = json_pack("{so so sI sI sI sb}", "stdout", codec_json_text(out->data), "stderr",
                        codec_json_text(errors->data), "dropped", (json_int_t)dropped,
                        "stdout_offset", (json_int_t)out->next, "stderr_offset",
                        (json_int_t)errors->next, "running", running);
    return 0;
}

static int try_wait(struct process_call *call, bool due, json_t **answer, struct err *err)
{
    (void)err;
    json_t *result = background_result(call->entry->process);
    if (!result && !due)
        return -EAGAIN;
    *answer = json_pack("{sb sO?}", "running", !result, "result", result);
    return 0;
}

static int try_write(struct process_call *call, bool due, json_t **answer, struct err *err)
{
    (void)answer;
    struct process_question *question = &call->question;
    struct process_streams *streams = background_streams(call->entry->process);
    int rc = question->input.len ? process_streams_write(streams, question->input) : 0;
    if (rc == 0)
        question->input.len = 0;
    if (rc == 0 && question->ends_input)
        rc = process_streams_end_input(streams);
    if (rc == -EAGAIN && due)
        return err_refuse(err, ERR_BUSY, "the process is not reading, and its input is full");
    if (rc == -EPIPE)
        return err_refuse(err, ERR_INVALID, "the process %s",
                          background_is_running(call->entry->process) ? "has its input closed"
                                                                      : "has ended");
    return rc;
}

static int (*const attempts[])(struct process_call *, bool, json_t **, struct err *) = {
    [PROCESS_READ] = try_read, [PROCESS_WAIT] = try_wait, [PROCESS_WRITE] = try_write};

static void on_look(int fd, short what, void *context)
{
    (void)fd, (void)what;
    struct process_call *call = context;
    uint64_t now = clock_ms();
    json_auto_t *answer = NULL;
    struct err err;
    int rc = call->abandoned
                 ? err_refuse(&err, ERR_INVALID, "the call was cancelled")
                 : attempts[call->question.verb](call, now >= call->until_ms, &answer, &err);
    if (rc == -EAGAIN && now < call->until_ms) {
        loop_set_timer(call->look, call->until_ms - now);
        return;
    }
    TAILQ_REMOVE(&call->entry->calls, call, link);
    call->reply.done(call->reply.context, answer, rc < 0 ? &err : NULL);
    gate_leave(call->gate, GATE_SHARED);
    loop_drop(&call->look);
    free(call);
}

int processes_ask(struct processes *processes, const char *id,
                  const struct process_question *question, struct session_reply reply,
                  struct process_call **out, struct err *err)
{
    const struct session_parts *parts = processes->parts;
    if (question->input.len > PROCESS_INPUT_MAX)
        return err_refuse(err, ERR_TOO_LARGE, "one write may have at most 1MiB");
    struct entry *entry = find(processes, id, err);
    int rc = entry ? gate_enter(parts->gate, GATE_SHARED, err) : -ENOENT;
    if (rc < 0)
        return rc;
    uint64_t patience_ms = question->patience_ms < PROCESS_PATIENCE_MAX_MS
                               ? question->patience_ms
                               : PROCESS_PATIENCE_MAX_MS;
    struct process_call *call = *out = mem_alloc(sizeof *call);
    *call = (struct process_call){.gate = parts->gate,
                                  .entry = entry,
                                  .question = *question,
                                  .reply = reply,
                                  .look = loop_timer(parts->events, on_look, call),
                                  .until_ms = clock_ms() + patience_ms};
    TAILQ_INSERT_TAIL(&entry->calls, call, link);
    loop_wake(call->look);
    return 0;
}

void process_call_abandon(struct process_call *call)
{
    call->abandoned = true;
    loop_wake(call->look);
}

void processes_hurry(struct processes *processes)
{
    const struct entry *entry;
    struct process_call *call;
    TAILQ_FOREACH (entry, &processes->entries, link)
        TAILQ_FOREACH (call, &entry->calls, link) {
            call->until_ms = 0;
            loop_wake(call->look);
        }
}
