/* The driver of a run that is a step of a session. */
#pragma once

#include "session/parts.h"

/* As engine_submit(), for the session's `number`th step. */
int step_submit(const struct session_parts *parts, uint64_t number, const struct request *request,
                const struct run_hooks *hooks, struct run **out, struct err *err);
