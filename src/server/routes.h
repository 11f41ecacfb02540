/* The routes, and their handlers. assets/openapi.json describes them. */
#pragma once

#include "server/api.h"
#include "session/session.h"

/* Ends with a NULL path. */
extern const struct route routes[];

/* route_run.c: runs, execs, validations and the steps of sessions. */
void route_run(struct api_call *call);
void route_cancel(struct api_call *call);

/* route_session.c */
void route_session_open(struct api_call *call);
void route_session_describe(struct api_call *call);
void route_session_close(struct api_call *call);
void route_session_undo(struct api_call *call); /* checkpoints and rollbacks */
/* session_open() within the tenant's quotas, with an id that other replicas can route. */
int route_open_session(struct tenant *tenant, struct session_options options,
                       struct session_reply reply, struct err *err);
/* The call's session, or NULL after refusing the call. */
struct session *route_find_session(struct api_call *call);

/* route_files.c */
void route_files_list(struct api_call *call);
void route_file_get(struct api_call *call);
void route_file_put(struct api_call *call);

/* route_mcp.c */
void route_mcp(struct api_call *call);
