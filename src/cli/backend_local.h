#pragma once

#include "cli/ending.h"
#include "engine/engine.h"

/* As backend_perform(), on our own engine. */
int backend_local(struct event_base *events, struct engine *engine, const struct request *request,
                  bool stream, struct ending *ending, struct err *err);
