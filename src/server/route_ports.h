/* Connections to what listens in a session or in a live run. Each is an upgraded call. */
#pragma once

#include "server/call.h"

void route_session_port(struct api_call *call);
void route_run_port(struct api_call *call);
