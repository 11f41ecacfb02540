/* A command's input. A call is answered once all that it sent is with the process. */
#pragma once

#include "server/call.h"

void e2b_route_send_input(struct api_call *call);
void e2b_route_close_input(struct api_call *call);
/* At its head. */
void e2b_route_stream_input(struct api_call *call);
