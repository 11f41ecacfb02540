/* What an open session consists of, as it lends that to each operation that is inside its gate. */
#pragma once

#include "run/input_file.h"
#include "session/gate.h"
#include "session/launcher.h"
#include "session/options.h"
#include "session/output_pipes.h"
#include "session/shared_box.h"
#include "session/undo.h"

struct session_parts {
    struct event_base *events;
    struct workers *workers;
    struct runs *runs;

    const char *id;
    const char *agent_id; /* for steps that name none; may be NULL */
    const char *caller;   /* likewise */
    struct pool *pool;
    const struct pool_setup *setup;
    struct box *box;
    struct tags tags; /* of the request that opened it; every record of it has that metadata */
    struct session_options *options;

    struct gate *gate;
    struct shared_box *shared;
    struct supervisor *supervisor;
    struct launcher *launcher;
    struct worker *worker;
    struct undo *undo;
    struct output_pipes *output;
    struct kept_inputs *inputs;
    uint64_t serial;      /* tells it from the same session before or after a pause */
    struct strlist *news; /* warnings for its next result */
};
