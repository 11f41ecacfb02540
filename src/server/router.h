/* From a request's head to its route's handler. All that can be refused from the head alone is
 * refused here, before the body is read. */
#pragma once

#include "server/call.h"

struct route {
    const char *method;
    const char *path; /* a {part} matches anything, and a final {file} takes the rest */
    void (*handle)(struct api_call *call);
    unsigned flags;
    enum body_use use; /* as for api_collect() */
};

enum route_flags {
    ROUTE_OPEN = 1 << 0,     /* needs no token; the call has no tenant */
    ROUTE_RUNS = 1 << 1,     /* is refused before its body if a job would be */
    ROUTE_STREAMED = 1 << 2, /* is handled at its head, and takes its body through api_accept() */
    /* Its body names the session, so its handler checks that another replica's pass is for it. */
    ROUTE_SESSION_IN_BODY = 1 << 3,
    ROUTE_LEAVES_PAUSED = 1 << 8, /* any other route of a session resumes it first */
};

/* `routes` ends with a NULL path. */
void router_take(const struct route *routes, const struct site *site, struct connection *connection,
                 const struct http_head *head);

/* The steps, for a protocol that admits calls in a way of its own. The first two refuse the call if
 * they fail. */
const struct route *router_find(const struct route *routes, struct api_call *call,
                                struct api_target *target);
bool router_check_origin(struct api_call *call);
void router_free_target(struct api_target *target);
