/* Pauses a running session, once the calls that are in it have ended. */
#pragma once

#include "engine/keeping.h"

/* No new call may reach the session meanwhile. With `insists`, its steps are cancelled; otherwise a
 * call that goes on means ERR_BUSY. The reply has no answer, and never comes within the call. */
void pausing_start(struct keeping *keeping, const struct session *session, bool insists,
                   struct session_reply reply);
