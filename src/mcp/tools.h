/* The table of tools. Each group of them has a file, tools_NAME.c. */
#pragma once

#include "mcp/call.h"

/* NULL if there is no such tool. */
const struct mcp_tool *mcp_tool_find(const char *name);
