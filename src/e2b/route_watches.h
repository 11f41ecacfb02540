/* Watches on folders: as a stream, or kept here until their client asks for the news. */
#pragma once

#include "server/call.h"

void e2b_route_watch_dir(struct api_call *call);
void e2b_route_create_watcher(struct api_call *call);
void e2b_route_watcher_events(struct api_call *call);
void e2b_route_remove_watcher(struct api_call *call);
