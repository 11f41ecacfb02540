/* Snapshots of sandboxes. To restore one, a client names it as a template. */
#pragma once

#include "server/call.h"

void e2b_route_take_snapshot(struct api_call *call);
void e2b_route_list_snapshots(struct api_call *call);
void e2b_route_delete_snapshot(struct api_call *call);

/* The tenant's. The reply may come within the call. */
void e2b_list_snapshots(struct api_call *call, struct session_reply reply);
/* Of that answer, the newest sandbox's with this id or name; or NULL. */
const json_t *e2b_choose_snapshot(const json_t *answer, const char *name);
