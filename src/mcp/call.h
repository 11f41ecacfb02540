/* What the MCP files share: mcp.c speaks the protocol, mcp_schema.c describes the tools and checks
 * their arguments, mcp_tools.c carries them out, and mcp_content.c words their results. */
#pragma once

#include "mcp/mcp.h"

#include <sys/queue.h>

/* The value of a `session` argument that starts one. */
#define MCP_NEW_SESSION "new"

struct mcp_session;

struct mcp {
    const struct mcp_backend *backend;
    json_t *tools;
    char *client_name;                     /* from `initialize` on standard input */
    TAILQ_HEAD(mcp_calls, mcp_call) calls; /* in flight, oldest first */
    LIST_HEAD(mcp_sessions, mcp_session) sessions;
};

/* One message, which may be a batch, and its reply. */
struct mcp_exchange {
    struct mcp *mcp;
    struct mcp_replier replier; /* its `send` is NULL once abandoned */
    void *caller;
    struct policy *policy;
    char *tenant;
    char *client; /* its Mcp-Session-Id, which scopes request ids; "" on standard input */
    size_t max_output_bytes;
    bool over_http;
    bool batch;
    bool greeted; /* it holds an `initialize` */
    unsigned unfinished;
    int http_status;
    json_t *replies;
};

/* One tools/call. */
struct mcp_call {
    struct mcp_exchange *exchange;
    TAILQ_ENTRY(mcp_call) link;
    json_t *message;
    json_t *arguments; /* borrowed from the message; may be NULL */
    char *agent_id;
    bool stateless; /* of the revision without `initialize` */
    bool cancelled;

    const struct mcp_tool *tool;
    struct mcp_session *session;
    bool opened_session;
    void *run;
    struct request request;
    struct strlist warnings;
};

/* Takes over `result`, replies with it unless the call was cancelled, and frees the call. */
void mcp_call_reply(struct mcp_call *call, json_t *result);
bool mcp_same_tenant(const char *one, const char *other);

json_t *mcp_schema_load(void);
/* The tools, with the policy in their descriptions. */
json_t *mcp_schema_describe(const json_t *tools, const struct policy *policy);
int mcp_schema_check(const json_t *tools, const char *tool, const json_t *arguments,
                     struct err *err);
/* A string argument; NULL if it is absent, null or empty. */
const char *mcp_argument(const json_t *arguments, const char *name);

/* NULL if there is no such tool. */
const struct mcp_tool *mcp_tool_find(const char *name);
/* Each ends in mcp_call_reply(), at once or later. */
void mcp_tool_start(struct mcp_call *call);
void mcp_tool_cancel(struct mcp_call *call);
void mcp_tool_forget_sessions(struct mcp *mcp);

/* Each makes the result of a tool. */
json_t *mcp_content_failure(const char *text);
/* Takes over `structured`. */
json_t *mcp_content_text(const char *text, json_t *structured);
json_t *mcp_content_run(const json_t *result, size_t max_bytes);
json_t *mcp_content_listing(const json_t *listing, size_t max_bytes);
json_t *mcp_content_file(int fd, const char *path, uint64_t size, uint64_t offset,
                         size_t max_bytes);
/* Adds a line to a result's text. */
void mcp_content_add_note(json_t *result, const char *note);
