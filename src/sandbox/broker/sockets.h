/* connect(), bind() and listen(), in the host's own network namespace.
 *
 * The filter leaves the run only stream sockets, and none of these calls ever continues. We can't
 * take a socket from the run, so we make a new one, and put it in the old one's place.
 *
 * In a network of the run's own we hear only of connect(), and only where there is a proxy. */
#pragma once

#include "sandbox/broker/call.h"

struct unix_sockets *unix_sockets_new(void);

long broker_connect(struct call *call);
long broker_bind(struct call *call);
long broker_listen(struct call *call);
