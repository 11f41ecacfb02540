/* Opening a session, and going back in it. */
#pragma once

#include "server/call.h"

void route_session_open(struct api_call *call);
void route_session_checkpoint(struct api_call *call);
void route_session_rollback(struct api_call *call);
