/* A sandbox's life, for whoever has its tenant's key. */
#pragma once

#include "server/call.h"

void e2b_route_create(struct api_call *call);
void e2b_route_describe(struct api_call *call);
void e2b_route_connect(struct api_call *call);
void e2b_route_set_timeout(struct api_call *call);
void e2b_route_kill(struct api_call *call);
