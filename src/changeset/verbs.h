/* All that a caller can do with the kept change sets. It blocks, and belongs on a worker. */
#pragma once

#include "base/codec.h"
#include "base/err.h"
#include "base/strlist.h"

enum changes_verb {
    CHANGES_SETS, /* lists those that have something to review, the newest first */
    CHANGES_LIST,
    CHANGES_DIFF,
    CHANGES_APPLY,
    CHANGES_DISCARD,
    CHANGES_REVERT, /* takes back an apply that was interrupted */
};

/* As the command line and the routes spell them. */
extern const char *const changes_verb_names[CHANGES_REVERT + 1];

struct changes_order {
    enum changes_verb verb;
    const char *tenant; /* NULL for the user's own */
    /* Only sets for this folder, or for one inside it, exist for the caller. NULL for any. */
    const char *scope;
    const char *id;
    const struct strlist *paths; /* NULL for all */
    bool with_ignored;
};

/* A zeroed one is empty. */
struct changes_outcome {
    json_t *answer;           /* as /openapi.json describes it */
    struct strlist touched;   /* for the audit record: the host's paths */
    struct strlist conflicts; /* with ERR_BUSY, from an apply */
};

void changes_outcome_free(struct changes_outcome *outcome);
int changes_perform(const struct changes_order *order, struct changes_outcome *outcome,
                    struct err *err);
