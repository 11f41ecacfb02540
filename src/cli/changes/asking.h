/* One call about kept changes, to our own engine or to a server. */
#pragma once

#include "cli/backend.h"

/* The caller owns `*answer`. Conflicts are -EBUSY. A scope counts only for our own engine. */
int changes_ask(struct backend *backend, const struct changeset_task *order, json_t **answer,
                struct err *err);
