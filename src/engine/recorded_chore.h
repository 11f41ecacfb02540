/* Work on a worker that has an audit record, and no pool to write it through. */
#pragma once

#include "audit/open_logs.h"

/* What it points to is borrowed until `done`. */
struct recorded_chore {
    struct workers *workers;
    struct open_logs *logs;
    struct policy *policy;      /* names the log */
    struct audit_request entry; /* needs no request_id or policy_hash */
    const char *reason;         /* to which a failure's is added; may be NULL */
    int (*work)(void *context, struct err *err);
    /* From the loop, and never within the call. `err` is NULL on success. */
    void (*done)(void *context, const struct err *err);
    void *context;
    const struct strlist *touched; /* in place of the entry's, if the work fills it; may be NULL */
};

void recorded_chore_start(const struct recorded_chore *chore);
