/* The Model Context Protocol, apart from any transport: a message goes in, and a reply comes out.
 * It serves the stateless revision and those that start with `initialize`, at the same time. */
#pragma once

#include "io/workers.h"
#include "mcp/revision.h"
#include "service/tenant.h"

/* Room for the largest code or file, in JSON. */
#define MCP_MESSAGE_MAX (32 * MIB)
#define MCP_DEFAULT_MAX_OUTPUT (32 * KIB)

struct mcp;
struct mcp_exchange;

/* Borrowed for the call. */
struct mcp_message {
    json_t *body;                   /* any JSON value; NULL if it was not JSON */
    struct tenant *tenant;          /* one that has a policy */
    const char *session_prefix;     /* for the ids of new sessions; may be NULL */
    const char *agent_id;           /* NULL takes the name that the client gives itself */
    const struct mcp_headers *http; /* NULL on standard input, which has one client */
    uint64_t max_output_bytes;      /* of text for the model; 0 takes the default */
    const char *trace_id;           /* for a call whose _meta has no traceparent; may be NULL */
};

/* Borrowed for the call. The body will not change, so a reference to it may be kept. */
struct mcp_reply {
    int http_status;
    const json_t *body;     /* NULL: there is nothing to send */
    const char *session_id; /* for the Mcp-Session-Id header, or NULL */
};

struct mcp_replier {
    void (*send)(void *context, const struct mcp_reply *reply);
    void *context;
};

/* One serves all tenants. */
struct mcp *mcp_new(struct workers *workers);
/* Comes after service_stop(), which ends whatever is still in flight. */
void mcp_free(struct mcp *mcp);

/* The replier is called once, unless the exchange is abandoned. If that has happened within this
 * call, it returns NULL; otherwise the exchange, which is gone once the replier is called. */
struct mcp_exchange *mcp_receive(struct mcp *mcp, const struct mcp_message *message,
                                 struct mcp_replier replier);
/* The client has hung up: cancels its runs. The replier is not called. */
void mcp_abandon(struct mcp_exchange *exchange);
/* Abandons every exchange. */
void mcp_abandon_all(struct mcp *mcp);

/* The session that a tool call names, borrowed from it; NULL for any other message, and for a
 * batch. It begins as that session's id does, so it tells which replica the call is for. */
const char *mcp_session_named(const json_t *message);
