/* The tools that run code, and a command in the lasting shell. */
#pragma once

#include "mcp/call.h"

extern const struct mcp_tool mcp_run_tools[];
