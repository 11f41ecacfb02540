/* The tool that runs code. */
#pragma once

#include "mcp/call.h"

extern const struct mcp_tool mcp_run_tools[];
