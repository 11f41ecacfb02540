/* The changes that wait for review. */
#pragma once

#include "server/call.h"

void route_change_sets(struct api_call *call);
/* The path's last part is the verb. */
void route_changes(struct api_call *call);
