/* A file's bytes, each way, in constant memory. */
#pragma once

#include "server/call.h"

void e2b_route_download(struct api_call *call);
/* At its head. */
void e2b_route_upload(struct api_call *call);
