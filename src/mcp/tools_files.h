/* The tools for a session's files. */
#pragma once

#include "mcp/call.h"

extern const struct mcp_tool mcp_file_tools[];
