/* Writes what an upgraded call's client sends to a socket, and holds the client back while that is
 * full. Once the socket refuses, the rest is dropped. */
#pragma once

#include "server/call.h"

struct inflow;

/* Borrows `fd`, which does not block. `over`, which may be NULL, is called from the loop once the
 * socket has had everything or has refused; it may free the inflow. */
struct inflow *inflow_new(struct api_call *call, int fd, void (*over)(struct api_call *call));
/* Accepts NULL. */
void inflow_free(struct inflow *inflow);
/* For what one piece of the body holds. */
void inflow_add(struct inflow *inflow, struct bytes data);
void inflow_end(struct inflow *inflow);
