/* Our lines on standard error. A process that serves many callers relays them through a thread, so
 * that a reader who stalls holds nobody up. */
#pragma once

#include "base/buf.h"

/* From now on log_relay_write() never waits in this process. Lines past 128 KiB of arrears are
 * dropped, and counted in a later one. */
void log_relay_begin(void);
/* Gives the reader a second to take the arrears. */
void log_relay_end(void);
/* From any thread. */
void log_relay_write(struct bytes line);
