#include "session/worker.h"

#include <errno.h>

struct worker {
    struct event_base *events;
    struct supervisor *supervisor;
    struct peer *peer;
    const char *folder; /* NULL for the workspace */
    bool has_lost_state;
    struct part_reply ended;
    struct part_reply ensured;
};

static void order(struct worker *worker)
{
    struct frame_stream *stream = supervisor_stream(worker->supervisor);
    if ((worker->peer = peer_order(worker->events, worker->supervisor, stream))) {
        struct buf *frame = frame_stream_begin(stream, "worker");
        if (worker->folder)
            frame_add_text(frame, "cwd", worker->folder);
        frame_stream_send(stream);
    }
}

struct worker *worker_new(struct event_base *events, struct supervisor *supervisor, bool has_python)
{
    struct worker *worker = mem_alloc(sizeof *worker);
    *worker = (struct worker){events, supervisor};
    if (has_python)
        order(worker);
    return worker;
}

void worker_set_folder(struct worker *worker, const char *folder)
{
    worker->folder = folder;
}

void worker_free(struct worker *worker)
{
    if (worker)
        peer_free(worker->peer);
    free(worker);
}

struct peer *worker_peer(const struct worker *worker)
{
    return worker->peer;
}

static void on_killed(void *context, const struct setback *none)
{
    struct worker *worker = context;
    worker->has_lost_state |= peer_state(worker->peer)->pid != 0;
    peer_free(mem_take(&worker->peer));
    part_answer(&worker->ended, none);
}

void worker_end(struct worker *worker, struct part_reply reply)
{
    worker->ended = reply;
    if (worker->peer)
        peer_kill(worker->peer, (struct part_reply){on_killed, worker});
    else
        part_answer(&worker->ended, NULL);
}

void worker_end_if_lost(struct worker *worker, struct part_reply reply)
{
    if (worker->peer && peer_state(worker->peer)->unreachable)
        worker_end(worker, reply);
    else
        part_answer(&reply, NULL);
}

static void on_announced(void *context, const struct setback *none)
{
    struct worker *worker = context;
    if (peer_is_usable(worker->peer)) {
        part_answer(&worker->ensured, none);
        return;
    }
    const char *refusal = peer_state(worker->peer)->refusal;
    struct setback setback = {.limit = refusal ? "processes" : NULL};
    err_set(&setback.err, -EIO, "%s",
            refusal                           ? refusal
            : peer_was_too_slow(worker->peer) ? "the interpreter took too long to start"
                                              : "the interpreter ended as it started");
    part_answer(&worker->ensured, &setback);
}

static void start_if_none(void *context, const struct setback *none)
{
    (void)none;
    struct worker *worker = context;
    if (!worker->peer)
        order(worker);
    if (worker->peer) {
        peer_await(worker->peer, (struct part_reply){on_announced, worker});
        return;
    }
    struct setback setback = {0};
    err_sys(&setback.err, "connect to a new interpreter");
    part_answer(&worker->ensured, &setback);
}

void worker_ensure(struct worker *worker, struct part_reply reply)
{
    worker->ensured = reply;
    worker_end_if_lost(worker, (struct part_reply){start_if_none, worker});
}

void worker_replace(struct worker *worker, struct peer *fork)
{
    worker->peer = fork;
    worker->has_lost_state = false;
}

void worker_release_threads(struct worker *worker)
{
    if (!peer_is_usable(worker->peer))
        return;
    frame_stream_begin(peer_stream(worker->peer), "release");
    frame_stream_send(peer_stream(worker->peer));
}

void worker_note_loss(struct worker *worker)
{
    worker->has_lost_state = true;
}

bool worker_has_loss(const struct worker *worker)
{
    return worker->has_lost_state;
}

bool worker_take_loss(struct worker *worker)
{
    bool lost = worker->has_lost_state;
    worker->has_lost_state = false;
    return lost;
}
