/* Counts what is going on in a session, which is freed only once that is over. Any number of
 * operations may be inside, but only one that needs the session to stand still: a step, a
 * checkpoint or a rollback. */
#pragma once

#include "base/err.h"

#include <stdbool.h>
#include <sys/queue.h>

struct gate;

/* A background process keeps the session from being freed, but not from being idle. */
enum gate_pass { GATE_SHARED, GATE_EXCLUSIVE, GATE_BACKGROUND };

/* `changed` follows each entering and leaving, but those of background processes while it is open.
 * It must not free the gate. */
struct gate *gate_new(void (*changed)(void *context), void *context);
void gate_free(struct gate *gate);

/* ERR_BUSY, or once it is closed, what gate_refusal() gives. */
int gate_enter(struct gate *gate, enum gate_pass pass, struct err *err);
/* Keeps the session there, and lets the next exclusive operation in. It leaves as GATE_SHARED. */
void gate_share(struct gate *gate);
void gate_leave(struct gate *gate, enum gate_pass pass);

/* Counts as activity, for an operation that is over at once. */
void gate_touch(struct gate *gate);

/* For an operation that waits on its caller, and so would not notice the session's end. */
struct gate_watch {
    void (*closed)(void *context); /* may end its own watch, and no other */
    void *context;
    LIST_ENTRY(gate_watch) link;
};

void gate_watch(struct gate *gate, struct gate_watch *watch);
void gate_unwatch(struct gate_watch *watch);

/* `why` finishes the sentence "the session has ended: ". */
void gate_close(struct gate *gate, const char *why);
/* Both are NULL while it is open. */
const char *gate_why_closed(const struct gate *gate);
const struct err *gate_refusal(const struct gate *gate);
bool gate_is_busy(const struct gate *gate);
bool gate_is_idle(const struct gate *gate);
bool gate_is_empty(const struct gate *gate);
