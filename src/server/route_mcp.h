/* MCP over HTTP: the protocol is mcp.h's; tenants, quotas and routing are ours. */
#pragma once

#include "server/call.h"

void route_mcp(struct api_call *call);
