/* What runs beside a session's steps. A lasting shell's commands are server/route_run.h's. */
#pragma once

#include "server/call.h"

void route_process_start(struct api_call *call);
void route_processes_list(struct api_call *call);
void route_process_describe(struct api_call *call);
void route_process_read(struct api_call *call);
void route_process_wait(struct api_call *call);
void route_process_write(struct api_call *call);
void route_process_signal(struct api_call *call);
void route_process_resize(struct api_call *call);
void route_shell_close(struct api_call *call);
