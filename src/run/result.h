/* Writes the result of a run that has ended. */
#pragma once

#include "pool/pool.h"
#include "run/ending.h"
#include "run/staging.h"

/* A result in the making. Its run fills the first part, and borrows it all out. */
struct result {
    const char *request_id;
    uint64_t began_us;
    struct ending_facts facts;
    struct transcript *transcript;
    struct staging *staging;

    const struct box_folders *folders;
    const struct provision *provision;
    struct change_list changes;
    json_t *denials;
    json_t *refusals; /* the broker's, which count unless the program got over them */
    json_t *isolation;
    json_t *network; /* the destinations that it asked the proxy for, or NULL */
    json_t *json;    /* as users get it */
};

/* On the loop: takes what `box` knows, which may be NULL. `before` are its counts as the run began.
 */
void result_gather(struct result *result, const struct pool *pool, struct box *box,
                   struct usage before);
/* On the loop: lists the changes, if that is brief. Is the rest little enough to be done there? */
bool result_try_begin(struct result *result);
/* Takes a struct result, on any thread, and sets its `json`. The box must not be freed meanwhile.
 */
void result_write(void *context);
void result_free(struct result *result);
