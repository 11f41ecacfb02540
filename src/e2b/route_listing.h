/* A tenant's sandboxes. */
#pragma once

#include "server/call.h"

void e2b_route_list(struct api_call *call);
