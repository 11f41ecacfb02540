/* Checkpoints: a paused fork of the worker, and the supervisor's copy of the files. */
#include "session/state.h"

#include <stdio.h>
#include <string.h>

/* The supervisor, the worker, an atomic step's fork, and the go-between that makes a fork. */
#define PROCESSES_BESIDE_MARKS 4

static void copy_pairs(struct bytes pairs, const char *wanted, struct buf *frame)
{
    struct bytes key, value;
    while (frame_next(&pairs, &key, &value))
        if (bytes_equal(key, wanted))
            frame_add(frame, wanted, value);
}

bool undo_fork(struct session *session, bool first)
{
    struct task *task = &session->task;
    if (task->code)
        return true;
    if (first && (task->fresh.fork = peer_order(session, session->worker->link))) {
        link_begin(session->worker->link, "checkpoint");
        link_send(session->worker->link);
    }
    if (!peer_await(task->fresh.fork, first))
        return false;
    /* A worker that does not answer would not take a step either. */
    session->worker->unreachable |= task->alarms > 0;
    if (!peer_is_usable(task->fresh.fork))
        task->code = err_set(&task->err, -EAGAIN,
                             "can't fork the interpreter for a checkpoint; "
                             "is limits.processes or limits.memory used up?");
    return true;
}

static void take_refusal(struct session *session, const char *what)
{
    struct task *task = &session->task;
    struct frame answer = supervisor_answer(session);
    struct bytes text = frame_get(&answer, "text");
    if (frame_get_number(&answer, "errno", 0) == ENOSPC)
        task->code = err_set(&task->err, -ENOSPC, "limits.disk leaves no room to %s", what);
    else if (text.data)
        task->code = err_set(&task->err, -ENOSPC, "can't %s: %.*s", what, (int)text.len, text.data);
}

bool undo_save_files(struct session *session, bool first)
{
    struct task *task = &session->task;
    if (task->code)
        return true;
    if (first) {
        struct buf *frame = link_begin(session->supervisor, "save");
        frame_add_text(frame, "mark", task->fresh.name);
        if (task->fresh.fork)
            copy_pairs(buf_bytes(&task->fresh.fork->facts), "writing", frame);
        link_send(session->supervisor);
    }
    if (!supervisor_await(session, first))
        return false;
    take_refusal(session, "copy the files for a checkpoint");
    return true;
}

bool undo_end_worker(struct session *session, bool first)
{
    const struct mark *target = session->task.target;
    return !target || !target->fork || worker_end(session, first);
}

bool undo_restore_files(struct session *session, bool first)
{
    struct task *task = &session->task;
    if (!task->target)
        return true;
    if (first) {
        frame_add_text(link_begin(session->supervisor, "restore"), "mark", task->target->name);
        link_send(session->supervisor);
    }
    if (!supervisor_await(session, first))
        return false;
    take_refusal(session, "restore the files");
    return true;
}

/* An atomic step's fork is used once, and goes on itself. A mark's makes another. */
static void wake_fork(struct session *session)
{
    struct task *task = &session->task;
    struct link *link = task->target->fork->link;
    bool once = task->target == &task->fresh;
    if (!(session->worker = once ? task->target->fork : peer_order(session, link)))
        return;
    if (once)
        session->worker->pid = 0; /* until it is ready */
    copy_pairs(supervisor_answer(session).pairs, "moved",
               link_begin(link, once ? "resume" : "copy"));
    link_send(link);
}

/* Adds to the task's warnings what a return to this mark does not undo. */
static void undo_warn(struct session *session, const struct mark *mark)
{
    const struct layout *layout = &session->pool->layout;
    struct frame files = supervisor_answer(session);
    struct frame fork = {.pairs = mark->fork ? buf_bytes(&mark->fork->facts) : bytes_of("")};
    const struct {
        bool applies;
        const char *text;
    } warnings[] = {
        {layout->work_dir != NULL, "changes to the host work directory are not undone"},
        {session->policy->write.count > 0, "changes under filesystem.write are not undone"},
        {frame_get_number(&fork, "threads", 0) > 0,
         "threads were running at the checkpoint, and do not come back with it"},
        {frame_get_number(&files, "processes", 0) > 0,
         "background processes are running, and are not rolled back"},
        {frame_get_number(&fork, "sockets", 0) > 0,
         "sockets were open at the checkpoint, and what passed through them is not undone"},
        {session->sandbox->egress != NULL, "what is sent over the network is not undone"},
        {frame_get_number(&fork, "unnamed_files", 0) > 0,
         "changes to open files that have no name are not undone"},
    };
    for (size_t i = 0; i < COUNT_OF(warnings); i++)
        if (warnings[i].applies)
            strlist_add(&session->task.warnings, warnings[i].text);
}

bool undo_resume(struct session *session, bool first)
{
    struct task *task = &session->task;
    if (first && !task->target)
        return true;
    if (first) {
        undo_warn(session, task->target);
        task->rolled_back = !task->code;
        if (!task->target->fork)
            return true;
        wake_fork(session);
        task->fresh.fork = NULL;
    }
    if (!peer_await(session->worker, first))
        return false;
    session->state_lost = !peer_is_usable(session->worker);
    task->rolled_back &= !session->state_lost;
    if (session->state_lost)
        task->code = err_set(&task->err, -ENOSPC,
                             "the files are restored, but the paused interpreter could not go on; "
                             "is limits.processes or limits.memory used up?");
    return true;
}

static json_t *describe_warnings(const struct task *task)
{
    json_t *list = json_array();
    for (size_t i = 0; i < task->warnings.count; i++)
        json_array_append_new(list, codec_json_string(task->warnings.items[i]));
    return json_pack("{so}", "warnings", list);
}

static size_t most_marks(const struct session *session)
{
    uint64_t processes = session->policy->limits.processes;
    uint64_t room = processes > PROCESSES_BESIDE_MARKS ? processes - PROCESSES_BESIDE_MARKS : 1;
    return room < SESSION_MARKS_MAX ? (size_t)room : SESSION_MARKS_MAX;
}

static struct mark *find_mark(struct session *session, const char *name)
{
    for (size_t i = 0; i < session->mark_count; i++)
        if (strcmp(session->marks[i].name, name) == 0)
            return &session->marks[i];
    return NULL;
}

static void drop_mark(struct session *session, struct mark *mark)
{
    supervisor_drop(session, mark->name);
    peer_free(mark->fork);
    size_t later = (size_t)(&session->marks[--session->mark_count] - mark);
    memmove(mark, mark + 1, later * sizeof *mark);
}

void session_drop_mark(struct session *session, const char *name)
{
    struct mark *mark = name && !session->task.stage ? find_mark(session, name) : NULL;
    if (mark)
        drop_mark(session, mark);
}

static bool finish_checkpoint(struct session *session, bool first)
{
    (void)first;
    struct task *task = &session->task;
    if (task->code) {
        task->code = -ENOSPC;
        session_answer(session, NULL);
        return true;
    }
    undo_warn(session, &task->fresh);
    if (session->mark_count == most_marks(session)) {
        strlist_push(&task->warnings, mem_printf("a session keeps %zu marks, so %s was dropped",
                                                 session->mark_count, session->marks[0].name));
        drop_mark(session, &session->marks[0]);
    }
    json_t *answer = describe_warnings(task);
    json_object_set_new(answer, "mark", json_string(task->fresh.name));
    session->marks[session->mark_count++] = task->fresh;
    task->fresh.fork = NULL;
    session_answer(session, answer);
    return true;
}

static bool finish_rollback(struct session *session, bool first)
{
    (void)first;
    session_answer(session, describe_warnings(&session->task));
    return true;
}

int session_checkpoint(struct session *session, struct session_reply reply, struct err *err)
{
    static stage_function *const stages[] = {
        worker_end_if_lost, worker_ensure, undo_fork, undo_save_files, finish_checkpoint, NULL,
    };
    struct task *task = &session->task;
    int rc = session_check_idle(session, err);
    if (rc < 0)
        return rc;
    snprintf(task->fresh.name, sizeof task->fresh.name, "mark-%lu",
             (unsigned long)++session->marks_made);
    task->reply = reply;
    session_begin(session, stages);
    return 0;
}

int session_rollback(struct session *session, const char *mark, struct session_reply reply,
                     struct err *err)
{
    static stage_function *const stages[] = {
        undo_end_worker, undo_restore_files, undo_resume, finish_rollback, NULL,
    };
    int rc = session_check_idle(session, err);
    if (rc < 0)
        return rc;
    struct mark *target = find_mark(session, mark);
    if (!target)
        return err_set(err, -ENOENT, "the session has no mark \"%.40s\"", mark);
    if (!peer_is_usable(target->fork))
        return err_set(err, -ENOENT,
                       "%s is lost: its interpreter was killed, as when limits.memory is reached",
                       mark);
    session->task.target = target;
    session->task.reply = reply;
    session_begin(session, stages);
    return 0;
}
