/* Threads for what the loop must not do: walking, copying, hashing, encoding and waiting.
 *
 * A thread starts when there is work for it, and ends when it has been idle for a while. */
#pragma once

#include <event2/event.h>
#include <stdbool.h>

struct workers;

struct chore {
    /* On a worker. It uses no event, and nothing that the loop uses before `then`. */
    void (*work)(void *context);
    /* On the loop, afterwards. May be NULL. */
    void (*then)(void *context);
    void *context;
};

/* With `max_threads` of 1, chores are done in order. With 0, `work` is done within
 * workers_add(), for a loop that serves one caller. NULL with errno set on failure. */
struct workers *workers_new(struct event_base *events, unsigned max_threads);
/* Finishes every chore first. Accepts NULL. */
void workers_free(struct workers *workers);

/* Never calls `then` itself. */
void workers_add(struct workers *workers, struct chore chore);
/* Waits for every chore, those that they add too, and calls each `then`. */
void workers_finish(struct workers *workers);
