/* Forks and snapshots, and the calls that work on a session whether it runs or is paused. */
#pragma once

#include "server/call.h"

void route_sessions_list(struct api_call *call);
void route_session_describe(struct api_call *call);
void route_session_close(struct api_call *call);
void route_session_pause(struct api_call *call);
void route_session_fork(struct api_call *call);
void route_session_snapshot(struct api_call *call);
void route_snapshots_list(struct api_call *call);
void route_snapshot_delete(struct api_call *call);
