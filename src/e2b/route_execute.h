/* One cell of the interpreter, with its output as it comes. A client that hangs up interrupts it.
 */
#pragma once

#include "server/call.h"

void e2b_route_execute(struct api_call *call);
