/* Turns the loop of our own engine until one call has been answered. */
#pragma once

#include "cli/backend.h"

/* The caller sets `answer`, and owns what it then points to. */
struct waiting {
    json_t **answer;
    struct err *err;
    bool is_answered;
    int rc;
};

struct session_reply waiting_reply(struct waiting *waiting);
/* `started` is what the call returned. */
int waiting_finish(struct waiting *waiting, const struct backend *backend, int started);
