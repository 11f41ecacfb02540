/* A session's files and folders, as tar archives. */
#pragma once

#include "server/call.h"

void route_archive_get(struct api_call *call);
void route_archive_put(struct api_call *call);
