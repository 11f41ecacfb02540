/* The tools that find and replace exact text in a session's files. */
#pragma once

#include "mcp/call.h"

extern const struct mcp_tool mcp_text_tools[];
