/* From a request's head to its handler, for E2B's clients: whose it is, and whether it has the
 * token for that. All of it is decided before any of the body is read. */
#pragma once

#include "server/server.h"

extern const struct server_e2b e2b_door;
