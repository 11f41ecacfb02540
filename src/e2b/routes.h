/* E2B's protocol, as tables of routes over the service. One port serves what E2B has on several:
 * the control API, and each sandbox's daemon, interpreter and own ports. */
#pragma once

#include "server/router.h"

enum e2b_route_flags {
    E2B_ENVELOPED = 1 << 8,     /* its messages are those of a Connect stream */
    E2B_TRAFFIC_TOKEN = 1 << 9, /* that one will do, since clients send no other */
    E2B_SIGNED = 1 << 10,       /* a signature will do */
    E2B_PASSIVE = 1 << 11,      /* it resumes no sandbox */
};

/* Each ends with a NULL path. */
extern const struct route e2b_control_routes[];
extern const struct route e2b_daemon_routes[];
extern const struct route e2b_interpreter_routes[];

bool e2b_is_control_path(const char *path);
/* If the request is for something that we don't offer: what that is, and what to do instead. */
const char *e2b_not_offered(const struct http_head *head);
