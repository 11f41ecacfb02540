/* The tool that shows an agent its own changes under review. None applies or discards them. */
#pragma once

#include "mcp/call.h"

extern const struct mcp_tool mcp_change_tools[];
