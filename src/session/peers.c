/* The processes of a session: what they tell us, and the starting and ending of its worker. */
#include "session/state.h"

#include <signal.h>
#include <sys/wait.h>

/* For a fork, a verdict, or a copy of all the files. */
#define ANSWER_MS 30000
#define KILL_MS 5000
#define FACTS_MAX MIB

static pid_t pid_in(const struct frame *frame)
{
    int64_t pid = frame_get_number(frame, "pid", 0);
    return pid > 0 && pid <= INT32_MAX ? (pid_t)pid : 0;
}

static void take_exit(struct session *session, const struct frame *frame)
{
    struct task *task = &session->task;
    struct peer *worker = session->worker;
    int status = (int)(frame_get_number(frame, "status", SIGKILL) & 0xffff);
    if (worker)
        link_drain(worker->link);
    if (task->runner)
        link_drain(task->runner->link);
    if (worker && worker->pid == pid_in(frame) && worker->status < 0) {
        worker->status = status;
        worker->unreachable = true;
    } else if (task->running && task->program == pid_in(frame)) {
        task->run->status = status;
        task->running = false;
    }
}

static void on_supervisor_frame(void *context, const struct frame *frame)
{
    struct session *session = context;
    struct task *task = &session->task;
    if (bytes_equal(frame->type, "exited")) {
        take_exit(session, frame);
    } else if (bytes_equal(frame->type, "started")) {
        if (task->running)
            task->group = task->program = pid_in(frame);
    } else {
        buf_free(&task->answer);
        task->answer = buf_with_max(frame->pairs.len);
        buf_add(&task->answer, frame->pairs.data, frame->pairs.len);
        task->answered = true;
    }
    session_wake(session);
}

static void on_supervisor_broken(void *context, bool garbled)
{
    const struct session *session = context;
    /* Otherwise it has ended, and the sandbox is about to, with the reason. */
    if (garbled)
        sandbox_stop(session->sandbox);
}

void supervisor_connect(struct session *session, int fd)
{
    struct link_hooks hooks = {on_supervisor_frame, on_supervisor_broken, session};
    session->supervisor = link_new(session->engine->events, fd, hooks);
}

void supervisor_tell(struct session *session, const char *type, pid_t pid, int signal)
{
    struct buf *frame = link_begin(session->supervisor, type);
    frame_add_number(frame, "pid", pid);
    frame_add_number(frame, "signal", signal);
    link_send(session->supervisor);
}

void supervisor_drop(struct session *session, const char *mark)
{
    frame_add_text(link_begin(session->supervisor, "drop"), "mark", mark);
    link_send(session->supervisor);
}

bool supervisor_await(struct session *session, bool first)
{
    if (first) {
        session->task.answered = false;
        engine_set_timer(session->alarm, ANSWER_MS);
    } else if (session->task.alarms && !session->task.answered) {
        sandbox_stop(session->sandbox);
    }
    return session->task.answered;
}

struct frame supervisor_answer(const struct session *session)
{
    return (struct frame){.pairs = buf_bytes(&session->task.answer)};
}

static void on_peer_frame(void *context, const struct frame *frame)
{
    struct peer *peer = context;
    if (bytes_equal(frame->type, "paused") && !peer->pid)
        buf_add(&peer->facts, frame->pairs.data, frame->pairs.len);
    if (!peer->pid && (peer->pid = pid_in(frame)))
        session_wake(peer->session);
    else
        step_take_frame(peer, frame);
}

static void on_peer_broken(void *context, bool garbled)
{
    struct peer *peer = context;
    peer->unreachable = true;
    peer->garbled = garbled;
    session_wake(peer->session);
}

struct peer *peer_order(struct session *session, struct link *parent)
{
    struct peer *peer = mem_alloc(sizeof *peer);
    struct link_hooks hooks = {on_peer_frame, on_peer_broken, peer};
    int fd;
    *peer = (struct peer){session, link_new_pair(session->engine->events, hooks, &fd), .status = -1,
                          .facts = buf_with_max(FACTS_MAX)};
    if (!peer->link) {
        free(peer);
        return NULL;
    }
    link_attach(parent, fd);
    return peer;
}

void peer_free(struct peer *peer)
{
    if (!peer)
        return;
    link_free(peer->link);
    buf_free(&peer->facts);
    free(peer);
}

bool peer_await(struct peer *peer, bool first)
{
    if (!peer || peer->pid || peer->unreachable)
        return true;
    if (first)
        engine_set_timer(peer->session->alarm, ANSWER_MS);
    peer->unreachable = peer->session->task.alarms > 0;
    return peer->unreachable;
}

bool peer_is_usable(const struct peer *peer)
{
    return peer && peer->pid && !peer->unreachable;
}

void worker_order(struct session *session)
{
    if ((session->worker = peer_order(session, session->supervisor))) {
        link_begin(session->supervisor, "worker");
        link_send(session->supervisor);
    }
}

bool worker_end(struct session *session, bool first)
{
    struct peer *worker = session->worker;
    if (worker && worker->pid && worker->status < 0) {
        if (first) {
            supervisor_tell(session, "signal", worker->pid, SIGKILL);
            engine_set_timer(session->alarm, KILL_MS);
        } else if (session->task.alarms) {
            sandbox_stop(session->sandbox);
        }
        return false;
    }
    session->state_lost |= worker && worker->pid;
    peer_free(mem_take(&session->worker));
    return true;
}

bool worker_end_if_lost(struct session *session, bool first)
{
    if (first && !(session->worker && session->worker->unreachable))
        return true;
    return worker_end(session, first);
}

bool worker_ensure(struct session *session, bool first)
{
    struct task *task = &session->task;
    if (first && !session->worker)
        worker_order(session);
    if (!peer_await(session->worker, first))
        return false;
    if (!peer_is_usable(session->worker))
        task->code = err_set(&task->err, -EAGAIN, "limits.processes leaves no room for Python");
    return true;
}
