/* A Python process of a session, with a stream of its own: the interpreter, a paused fork of it, or
 * a script. All that it says may be a lie, at its own session's cost. */
#pragma once

#include "session/reply.h"
#include "session/supervisor.h"

/* How long a process may take to die of SIGKILL, before its whole box is ended. */
#define PEER_KILL_MS 5000

struct peer;

struct peer_state {
    pid_t pid;        /* as the box sees it; 0 until it has announced itself */
    bool unreachable; /* its stream has ended, or it has */
    bool garbled;
    bool reaped;
    struct exit_notice exit;
    struct buf facts; /* the pairs of the frame with which it announced itself */
    char *refusal;    /* why it could not do what it was made for, if it has said; clean text */
};

/* Both must do no more than note what has happened. */
struct peer_hooks {
    void (*frame)(void *context, const struct frame *frame);
    void (*changed)(void *context); /* its state has; may be NULL */
    void *context;
};

/* A process that the next frame on `parent` asks for. NULL with errno set on failure. */
struct peer *peer_order(struct event_base *events, struct supervisor *supervisor,
                        struct frame_stream *parent);
/* Hanging up makes it exit. No reply may be owed. Accepts NULL. */
void peer_free(struct peer *peer);

const struct peer_state *peer_state(const struct peer *peer);
/* Accepts NULL. */
bool peer_is_usable(const struct peer *peer);
struct frame_stream *peer_stream(const struct peer *peer);
void peer_listen(struct peer *peer, struct peer_hooks hooks);

/* Bounded, and fit for a message. */
char *peer_clean_text(struct bytes text);
/* Adds each `warning` of its facts. */
void peer_add_warnings(const struct peer *peer, struct strlist *warnings);

/* One of these at a time. They never fail: look at its state afterwards. */
/* Until it has announced itself, or never will. */
void peer_await(struct peer *peer, struct part_reply reply);
/* The same, for a paused one that has been told to go on. */
void peer_await_again(struct peer *peer, struct part_reply reply);
/* Until it is dead. */
void peer_kill(struct peer *peer, struct part_reply reply);

/* Did it fail to come by staying silent, rather than by not being made? */
bool peer_was_too_slow(const struct peer *peer);
/* For one that has stopped answering. */
void peer_give_up(struct peer *peer);
