/* The service filesystem.Filesystem, but for its watches. */
#pragma once

#include "server/call.h"

void e2b_route_stat(struct api_call *call);
void e2b_route_list_dir(struct api_call *call);
void e2b_route_make_dir(struct api_call *call);
void e2b_route_move(struct api_call *call);
void e2b_route_remove(struct api_call *call);
