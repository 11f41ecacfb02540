/* An overlay with no privilege answers EXDEV to the renaming of a folder that its lower layer has.
 * So before such a call goes on, the folder is made anew in the upper layer, with the same name and
 * contents. The kernel still decides the call, so a caller that swaps its paths gains nothing. */
#pragma once

#include "sandbox/broker/call.h"

long broker_rename_paths(struct call *call);
long broker_rename_at(struct call *call);
