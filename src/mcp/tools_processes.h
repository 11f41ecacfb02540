/* The tools for a session's background processes. */
#pragma once

#include "mcp/call.h"

extern const struct mcp_tool mcp_process_tools[];
