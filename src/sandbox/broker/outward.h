/* Connections that leave the run. Each is a pair of sockets: the run gets one end in the place of
 * its own socket, and the proxy gets the other. The broker itself reaches no destination.
 *
 * A direct connection is one that the run makes to the destination itself, knowing of no proxy. Its
 * connect() is held until the proxy has decided and dialled, so that it fails when it should. The
 * hold is bounded; past it the call succeeds, and a failure resets the connection. */
#pragma once

#include "sandbox/broker/call.h"
#include "sandbox/broker/loopback_names.h"

/* NULL, with errno set, on failure. */
struct outward *outward_new(void);
/* Returns a descriptor that is readable when outward_serve() has work, and shortens `*timeout_ms`
 * to when it has some anyway. */
int outward_wait(const struct outward *outward, int *timeout_ms);
void outward_serve(struct outward *outward);

/* For a connect() to the proxy's own port. */
long outward_to_proxy(struct call *call);
/* For any address but one of loopback. */
long outward_connect(struct call *call, const union inet_address *address);
/* Does the policy lead this port of loopback to the host's, where the run does not listen itself?
 */
bool outward_covers_loopback(const struct call *call, const union inet_address *address);
