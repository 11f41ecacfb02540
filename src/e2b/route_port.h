/* Passes an HTTP request, or a WebSocket, to a server inside the sandbox. */
#pragma once

#include "server/call.h"

/* At its head. The target's `file` is the port. */
void e2b_route_port(struct api_call *call);
