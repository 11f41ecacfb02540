/* Runs, execs, validations, the steps of sessions, and cancels. */
#pragma once

#include "server/call.h"

void route_run(struct api_call *call);
void route_cancel(struct api_call *call);
