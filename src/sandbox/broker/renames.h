/* Lifts a folder of an overlay before its renaming goes on. The kernel still decides the call, so a
 * caller that swaps its paths gains nothing. */
#pragma once

#include "sandbox/broker/call.h"

long broker_rename_paths(struct call *call);
long broker_rename_at(struct call *call);
