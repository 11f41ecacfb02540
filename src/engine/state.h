/* The engine's own state, for the files of this folder.
 *
 *   zone      one read-only root, for one tenant and interpreter
 *   template  an interpreter in a zone, started and waiting to be forked
 *   pool      one policy's sandboxes in a zone, with a shelf of spares for each template
 *   sandbox   one box, used once */
#pragma once

#include "engine/engine.h"
#include "planner/interpreter.h"
#include "planner/temp_dirs.h"
#include "sandbox/host.h"

#include <sys/queue.h>

/* The engine looks for idle things this many times in one idle period. */
#define IDLE_STEPS 20

struct engine {
    struct event_base *events;
    struct engine_options options;
    struct host host;
    bool namespaces_work;  /* a box has been built that way */
    bool namespaces_fail;  /* a trial failed, */
    struct err namespaces; /* and this is why */
    pid_t early_keeper;    /* started while the first zone is still being planned */
    int early_keeper_fd;
    temp_dir_set exposed; /* by any policy so far, so zones keep out of them */
    struct interpreters interpreters;
    TAILQ_HEAD(, ledger) ledgers;
    TAILQ_HEAD(, zone) zones;
    TAILQ_HEAD(, pool) pools; /* the most recently used first */
    TAILQ_HEAD(, sandbox) sandboxes;
    TAILQ_HEAD(, run) runs;
    struct sessions *sessions; /* NULL until there has been one */
    struct event *restock;
    struct event *tidy;
    unsigned spares;
    bool closing;
};

void engine_warn(struct engine *engine, const char *format, ...) PRINTF_LIKE(2, 3);
/* Tenants' names, where NULL is the local caller. */
bool engine_same_name(const char *one, const char *other);
/* Makes an event on the engine's loop; aborts if there is no memory. */
struct event *engine_event(struct engine *engine, int fd, short what, event_callback_fn callback,
                           void *context);
/* Frees and clears an event, or does nothing. */
void engine_drop_event(struct event **event);
/* The same, and closes its descriptor. */
void engine_close_event(struct event **event);
void engine_set_timer(struct event *timer, uint64_t ms);

/* For sessions to implement. */
void sessions_free(struct sessions *sessions);
unsigned sessions_count(const struct sessions *sessions);
