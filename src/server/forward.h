/* Passes one request to another replica, and its reply back, in bounded memory. */
#pragma once

#include "server/call.h"

/* Takes over the call. `body` is NULL if the call's body has not been read yet. Otherwise it
 * is sent from where it lies, so it must last as long as the call. */
void forward_start(struct api_call *call, const union address *address, const char *authorization,
                   const struct buf *body);
