/* A call of a tool. One that names a session waits its turn, since models make calls in parallel.
 */
#pragma once

#include "io/workers.h"
#include "service/tenant.h"

/* The value of a `session` argument that starts one. */
#define MCP_NEW_SESSION "new"

struct mcp_tools; /* the calls in flight, and what is known of their sessions */
struct mcp_call;

/* Its schema is in assets/tools.json, under the same name. */
struct mcp_tool {
    const char *name;
    /* Ends, now or later, in mcp_call_finish() or mcp_call_fail(). */
    void (*perform)(struct mcp_call *call, struct session *session);
    /* The rest may be left out. */
    int (*check)(const struct mcp_call *call, struct err *err); /* what the schema can't */
    void (*cancel)(struct mcp_call *call);                      /* may come before `perform` */
    size_t state_size; /* of mcp_call_state(), which starts as zeros */
    void (*release)(void *state);
    bool undoable;         /* a checkpoint is taken first */
    bool may_open;         /* it takes the session MCP_NEW_SESSION */
    bool session_optional; /* `perform` may get NULL */
};

/* All is borrowed until `done`. */
struct mcp_call_options {
    const struct mcp_tool *tool;
    const json_t *arguments; /* may be NULL */
    struct tenant *tenant;
    struct policy *policy;
    const char *agent_id;       /* may be NULL */
    const char *session_prefix; /* likewise */
    const char *trace_id;       /* likewise */
    size_t max_output_bytes;
    /* Called once, and takes over the result. The call is gone after it. */
    void (*done)(void *context, json_t *result);
    void *context;
};

struct mcp_tools *mcp_tools_new(struct workers *workers);
void mcp_tools_free(struct mcp_tools *tools);
/* As tools/list gives them. */
json_t *mcp_tools_describe(const struct mcp_tools *tools, const struct policy *policy);

/* Either may call `done` before it returns. `*out` is set before that. */
void mcp_call_start(struct mcp_tools *tools, const struct mcp_call_options *options,
                    struct mcp_call **out);
void mcp_call_cancel(struct mcp_call *call);

/* For the tools. */
const struct mcp_call_options *mcp_call_options(const struct mcp_call *call);
void *mcp_call_state(const struct mcp_call *call);
struct workers *mcp_call_workers(const struct mcp_call *call);
const json_t *mcp_call_argument(const struct mcp_call *call, const char *name);
bool mcp_call_flag(const struct mcp_call *call, const char *name);
struct bytes mcp_call_bytes(const struct mcp_call *call, const char *name);
/* The session again, after a wait. NULL once the call has been failed, as gone or cancelled. */
struct session *mcp_call_session(struct mcp_call *call);
/* Takes over the result. After either, the call is gone. */
void mcp_call_finish(struct mcp_call *call, json_t *result);
void mcp_call_fail(struct mcp_call *call, const char *text);

/* The two tools that act on a handle, and on what is behind it. */
void mcp_call_undo(struct mcp_call *call, struct session *session);
void mcp_call_reset(struct mcp_call *call, struct session *session);
