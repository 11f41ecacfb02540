/* The revisions of the protocol, and which of them a request is of. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

/* The values of the request's headers; NULL where one is absent. */
struct mcp_headers {
    const char *protocol_version; /* MCP-Protocol-Version */
    const char *method;           /* Mcp-Method */
    const char *name;             /* Mcp-Name */
    const char *session_id;       /* Mcp-Session-Id */
};

struct mcp_revision {
    int error; /* 0, or the code to refuse the request with, */
    const char *why;
    json_t *data;   /* and this, if any, for the caller to take over */
    bool stateless; /* it is of the revision without `initialize` */
};

/* `http` is NULL on standard input. */
struct mcp_revision mcp_revision_of(const struct mcp_headers *http, const char *method,
                                    const json_t *params);
/* The answer to an `initialize` that asks for this one, which may be NULL. */
const char *mcp_revision_agree(const char *asked);
json_t *mcp_revision_list(void);
