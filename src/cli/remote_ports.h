/* Carries each connection to a published port to a run on a server, as a call of its own. */
#pragma once

#include "cli/published.h"

struct remote_ports;

/* Borrows the address and the listeners. */
int remote_ports_start(const char *address, const char *run_id, const struct published *published,
                       struct remote_ports **out, struct err *err);
/* Once the run has ended. Waits while its last answers are still on their way; what is left then
 * ends with this process. Accepts NULL. */
void remote_ports_stop(struct remote_ports *ports);
