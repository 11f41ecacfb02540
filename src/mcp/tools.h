/* The tools. A call that names a session waits its turn, since models make calls in parallel. */
#pragma once

#include "io/workers.h"
#include "service/tenant.h"

/* The value of a `session` argument that starts one. */
#define MCP_NEW_SESSION "new"

struct mcp_tools; /* the calls in flight, and what is known of their sessions */
struct mcp_tool;
struct mcp_call;

/* All is borrowed until `done`. */
struct mcp_call_options {
    const struct mcp_tool *tool;
    const json_t *arguments; /* may be NULL */
    struct tenant *tenant;
    struct policy *policy;
    const char *agent_id;       /* may be NULL */
    const char *session_prefix; /* likewise */
    size_t max_output_bytes;
    /* Called once, and takes over the result. The call is gone after it. */
    void (*done)(void *context, json_t *result);
    void *context;
};

struct mcp_tools *mcp_tools_new(struct workers *workers);
void mcp_tools_free(struct mcp_tools *tools);
/* As tools/list gives them. */
json_t *mcp_tools_describe(const struct mcp_tools *tools, const struct policy *policy);
/* NULL if there is no such tool. */
const struct mcp_tool *mcp_tool_find(const char *name);

/* Either may call `done` before it returns. `*out` is set before that. */
void mcp_call_start(struct mcp_tools *tools, const struct mcp_call_options *options,
                    struct mcp_call **out);
void mcp_call_cancel(struct mcp_call *call);
