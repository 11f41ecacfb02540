#include "session/peer.h"

#include "base/text.h"
#include "io/loop.h"

#include <signal.h>

#define ANNOUNCE_MS 30000
#define FACTS_MAX MIB
#define TEXT_MAX 400
#define WARNINGS_MAX 32

struct peer {
    struct supervisor *supervisor;
    struct frame_stream *stream;
    struct exit_watch watch;
    struct peer_state state;
    struct peer_hooks hooks;

    struct part_reply reply;
    bool awaits_death;
    bool too_slow;
    struct event *news; /* for whoever waits, outside any hook */
    struct event *patience;
};

static bool is_awaited_over(const struct peer *peer)
{
    const struct peer_state *state = &peer->state;
    return peer->awaits_death ? state->reaped : state->pid || state->unreachable;
}

static void on_news(int fd, short what, void *context)
{
    (void)fd, (void)what;
    struct peer *peer = context;
    if (!is_awaited_over(peer))
        return;
    event_del(peer->patience);
    part_answer(&peer->reply, NULL);
}

static void note_change(struct peer *peer)
{
    if (peer->reply.done)
        loop_wake(peer->news);
    if (peer->hooks.changed)
        peer->hooks.changed(peer->hooks.context);
}

static void on_patience(int fd, short what, void *context)
{
    (void)fd, (void)what;
    struct peer *peer = context;
    if (is_awaited_over(peer))
        return;
    if (peer->awaits_death) {
        supervisor_end_box(peer->supervisor);
        return;
    }
    peer->too_slow = true;
    peer_give_up(peer);
}

char *peer_clean_text(struct bytes text)
{
    AUTO_BUF clean = buf_with_max(8 * TEXT_MAX);
    text_add_escaped(&clean, text.data, text.len < TEXT_MAX ? text.len : TEXT_MAX);
    return mem_strdup(buf_text(&clean));
}

void peer_add_warnings(const struct peer *peer, struct strlist *warnings)
{
    struct bytes pairs = buf_bytes(&peer->state.facts), key, value;
    while (warnings->count < WARNINGS_MAX && frame_next(&pairs, &key, &value))
        if (bytes_equal(key, "warning"))
            strlist_push(warnings, peer_clean_text(value));
}

static void on_frame(void *context, const struct frame *frame)
{
    struct peer *peer = context;
    if (bytes_equal(frame->type, "refused") && !peer->state.refusal)
        peer->state.refusal = peer_clean_text(frame_get(frame, "text"));
    if (!peer->state.pid && supervisor_pid_in(frame))
        buf_add(&peer->state.facts, frame->pairs.data, frame->pairs.len);
    if (!peer->state.pid && (peer->state.pid = supervisor_pid_in(frame)))
        note_change(peer);
    else if (peer->hooks.frame)
        peer->hooks.frame(peer->hooks.context, frame);
}

static void on_stream_ended(void *context, enum frame_stream_end why)
{
    struct peer *peer = context;
    peer->state.garbled = why != FRAMES_HUNG_UP;
    peer_give_up(peer);
}

static void on_exit_notice(void *context, const struct exit_notice *notice)
{
    struct peer *peer = context;
    struct peer_state *state = &peer->state;
    if (state->reaped || (notice->pid && state->pid && notice->pid != state->pid))
        return;
    /* Its last words, and perhaps its pid, travel on another stream than the notice. */
    frame_stream_drain(peer->stream);
    if (notice->pid && notice->pid != state->pid)
        return;
    state->reaped = true;
    state->exit = *notice;
    peer_give_up(peer);
}

struct peer *peer_order(struct event_base *events, struct supervisor *supervisor,
                        struct frame_stream *parent)
{
    AUTO_FREE struct peer *peer = mem_alloc(sizeof *peer);
    int theirs;
    peer->stream = frame_stream_new(
        events, (struct frame_stream_hooks){on_frame, on_stream_ended, peer}, &theirs);
    if (!peer->stream)
        return NULL;
    frame_stream_attach(parent, theirs);
    frame_stream_listen(peer->stream);
    peer->supervisor = supervisor;
    peer->state.facts = buf_with_max(FACTS_MAX);
    peer->state.exit.status = -1;
    peer->state.unreachable = peer->state.reaped = supervisor_is_gone(supervisor);
    peer->news = loop_timer(events, on_news, peer);
    peer->patience = loop_timer(events, on_patience, peer);
    peer->watch = (struct exit_watch){on_exit_notice, peer};
    supervisor_watch(supervisor, &peer->watch);
    return mem_take(&peer);
}

void peer_free(struct peer *peer)
{
    if (!peer)
        return;
    supervisor_unwatch(&peer->watch);
    frame_stream_free(peer->stream);
    loop_drop(&peer->news);
    loop_drop(&peer->patience);
    buf_free(&peer->state.facts);
    free(peer->state.refusal);
    free(peer);
}

const struct peer_state *peer_state(const struct peer *peer)
{
    return &peer->state;
}

bool peer_is_usable(const struct peer *peer)
{
    return peer && peer->state.pid && !peer->state.unreachable;
}

struct frame_stream *peer_stream(const struct peer *peer)
{
    return peer->stream;
}

void peer_listen(struct peer *peer, struct peer_hooks hooks)
{
    peer->hooks = hooks;
}

static void await(struct peer *peer, bool death, uint64_t patience_ms, struct part_reply reply)
{
    peer->awaits_death = death;
    peer->reply = reply;
    if (is_awaited_over(peer))
        part_answer(&peer->reply, NULL);
    else
        loop_set_timer(peer->patience, patience_ms);
}

void peer_await(struct peer *peer, struct part_reply reply)
{
    await(peer, false, ANNOUNCE_MS, reply);
}

void peer_await_again(struct peer *peer, struct part_reply reply)
{
    peer->state.pid = 0;
    peer_await(peer, reply);
}

void peer_kill(struct peer *peer, struct part_reply reply)
{
    if (!peer->state.pid) {
        part_answer(&reply, NULL);
        return;
    }
    if (!peer->state.reaped)
        supervisor_tell(peer->supervisor, "signal", peer->state.pid, SIGKILL);
    await(peer, true, PEER_KILL_MS, reply);
}

bool peer_was_too_slow(const struct peer *peer)
{
    return peer->too_slow;
}

void peer_give_up(struct peer *peer)
{
    peer->state.unreachable = true;
    note_change(peer);
}
