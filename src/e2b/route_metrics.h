/* What a sandbox uses. Each call takes a sample, and gives it with the earlier ones. */
#pragma once

#include "server/call.h"

void e2b_route_metrics(struct api_call *call);
