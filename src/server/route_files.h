/* A session's files, streamed in both directions. */
#pragma once

#include "server/call.h"

void route_files_list(struct api_call *call);
void route_file_get(struct api_call *call);
void route_file_put(struct api_call *call);
void route_file_stat(struct api_call *call);
void route_file_make_dir(struct api_call *call);
void route_file_move(struct api_call *call);
void route_file_remove(struct api_call *call);

/* Answers with that much of a file, whose descriptor it takes. */
void route_file_send(struct api_call *call, int fd, uint64_t size);
