/* Opening and closing a session, and going back in it. */
#pragma once

#include "server/call.h"

void route_session_open(struct api_call *call);
void route_sessions_list(struct api_call *call);
void route_session_describe(struct api_call *call);
void route_session_close(struct api_call *call);
void route_session_checkpoint(struct api_call *call);
void route_session_rollback(struct api_call *call);
