#include "session/shared_box.h"

#include <sys/queue.h>

struct waiter {
    STAILQ_ENTRY(waiter) link;
    void (*guarded)(void *context);
    void *context;
};

struct shared_box {
    struct box *box;
    /* The box has been asked for the first. The others came too late for that answer. */
    STAILQ_HEAD(, waiter) waiters;
    unsigned claims;
};

struct shared_box *shared_box_new(struct box *box)
{
    struct shared_box *shared = mem_alloc(sizeof *shared);
    shared->box = box;
    STAILQ_INIT(&shared->waiters);
    return shared;
}

void shared_box_free(struct shared_box *shared)
{
    free(shared);
}

static void on_guarded(void *context)
{
    struct shared_box *shared = context;
    AUTO_FREE struct waiter *waiter = STAILQ_FIRST(&shared->waiters);
    STAILQ_REMOVE_HEAD(&shared->waiters, link);
    if (!STAILQ_EMPTY(&shared->waiters))
        box_confirm_guards(shared->box, on_guarded, shared);
    waiter->guarded(waiter->context);
}

void shared_box_confirm_guards(struct shared_box *shared, void (*guarded)(void *context),
                               void *context)
{
    struct waiter *waiter = mem_alloc(sizeof *waiter);
    *waiter = (struct waiter){.guarded = guarded, .context = context};
    STAILQ_INSERT_TAIL(&shared->waiters, waiter, link);
    if (STAILQ_FIRST(&shared->waiters) == waiter)
        box_confirm_guards(shared->box, on_guarded, shared);
}

void shared_box_claim_notes(struct shared_box *shared)
{
    if (!shared->claims++)
        box_clear_notes(shared->box);
}

void shared_box_release_notes(struct shared_box *shared)
{
    shared->claims--;
}

bool shared_box_notes_are_claimed(const struct shared_box *shared)
{
    return shared->claims > 0;
}
