#pragma once

#include "cli/ending.h"
#include "cli/options.h"
#include "cli/published.h"
#include "engine/engine.h"

/* As backend_perform(), on the server that the options name. */
int backend_remote(const struct options *options, const struct request *request,
                   const struct published *published, bool stream, struct ending *ending,
                   struct err *err);
