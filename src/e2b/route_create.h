/* New sandboxes: from a template, from a snapshot, or from one that is running. */
#pragma once

#include "server/call.h"

void e2b_route_create(struct api_call *call);
void e2b_route_fork(struct api_call *call);
