/* All that a caller can do with the kept change sets. It blocks, and belongs on a worker. */
#pragma once

#include "base/codec.h"
#include "base/err.h"
#include "base/strlist.h"

enum changeset_verb {
    CHANGES_SETS, /* lists those that have something to review, the newest first */
    CHANGES_LIST,
    CHANGES_DIFF,
    CHANGES_APPLY,
    CHANGES_DISCARD,
    CHANGES_REVERT, /* takes back an apply that was interrupted */
};

/* As the command line and the routes spell them. */
extern const char *const changeset_verb_names[CHANGES_REVERT + 1];

struct changeset_task {
    enum changeset_verb verb;
    const char *tenant; /* NULL for the user's own */
    /* Only sets for this folder, or for one inside it, exist for the caller. NULL for any. */
    const char *scope;
    const char *id;
    const struct strlist *paths; /* NULL for all */
    bool with_ignored;
};

/* A zeroed one is empty. */
struct changeset_outcome {
    json_t *answer;           /* as /openapi.json describes it */
    struct strlist touched;   /* for the audit record: the host's paths */
    struct strlist conflicts; /* with ERR_BUSY, from an apply */
};

void changeset_outcome_free(struct changeset_outcome *outcome);
int changeset_perform(const struct changeset_task *order, struct changeset_outcome *outcome,
                      struct err *err);
