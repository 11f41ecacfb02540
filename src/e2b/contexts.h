/* The interpreter's contexts, and the turns that their cells take.
 *
 * A context of Python is an interpreter of the session, and one of bash a lasting shell. A session
 * takes one step at a time, so cells wait for each other unless one of them is a shell's. */
#pragma once

#include "e2b/sandbox.h"

#include <sys/queue.h>

struct context;

/* One piece of work in a context. Its owner fills in the first three. */
struct turn {
    void (*begin)(void *owner);  /* from the loop */
    void (*cancel)(void *owner); /* has it end soon, begun or not; may be NULL */
    void *owner;

    TAILQ_ENTRY(turn) link;
    struct context *context;
    bool begun;
};

/* The one with that id; or with NULL, the default one of that language, which may be NULL too. */
struct context *context_find(struct e2b_sandbox *sandbox, const char *id, const char *language,
                             struct err *err);
/* Joins the queue. True if it has to wait for another. */
bool context_take_turn(struct context *context, struct turn *turn);
void context_end_turn(struct turn *turn);

/* During a turn: makes `request`, which has its session, run in the context. `*prefix`, for the
 * caller to free, is what must come before the code, or NULL. Returns the cell's number. */
int context_direct(struct context *context, struct request *request, char **prefix,
                   struct err *err);
/* Since this was last asked, has a pause ended an interpreter that had variables? */
bool context_take_loss(struct context *context);

void e2b_route_create_context(struct api_call *call);
void e2b_route_list_contexts(struct api_call *call);
void e2b_route_restart_context(struct api_call *call);
void e2b_route_remove_context(struct api_call *call);
