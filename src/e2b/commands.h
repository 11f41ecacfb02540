/* The service process.Process: a sandbox's commands and terminals, each a background process of its
 * session. Any number of streams follow one, and it outlives them. */
#pragma once

#include "e2b/sandbox.h"

void e2b_route_start(struct api_call *call);
void e2b_route_follow(struct api_call *call);
void e2b_route_list_commands(struct api_call *call);
void e2b_route_signal(struct api_call *call);
void e2b_route_resize(struct api_call *call);

/* The id of the running process that the request's `process` names, for the caller to free. With
 * `for_input`, it must have been started with some. */
char *e2b_find_process(struct e2b_sandbox *sandbox, const json_t *request, bool for_input,
                       struct err *err);
