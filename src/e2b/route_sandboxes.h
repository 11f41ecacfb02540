/* A sandbox's life, for whoever has its tenant's key. */
#pragma once

#include "e2b/sandbox.h"

void e2b_route_describe(struct api_call *call);
void e2b_route_connect(struct api_call *call);
void e2b_route_set_timeout(struct api_call *call);
void e2b_route_pause(struct api_call *call);
void e2b_route_set_retention(struct api_call *call);
void e2b_route_kill(struct api_call *call);

/* The sandbox that the path names, if it is running. NULL after refusing the call. */
struct e2b_sandbox *e2b_find_running(struct api_call *call);
/* The request's `timeout`. It and its retention must be within the server's bounds. */
int e2b_read_allowed_timeout(const struct api_call *call, uint64_t *seconds, struct err *err);
void e2b_reply_with_sandbox(struct api_call *call, int status, const struct e2b_sandbox *sandbox);
/* The tenant's template that a client means by that name, as a session's options have it; or NULL.
 */
const char *e2b_template_called(const struct tenant *tenant, const char *name);
