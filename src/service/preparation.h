/* Checks that each tenant's policy can run here, and has a spare readied for it. */
#pragma once

#include "engine/engine.h"
#include "service/config.h"

/* `done` is called once, perhaps within this call, with the first failure or with NULL. */
void preparation_start(struct engine *engine, const struct config *config,
                       void (*done)(void *context, const struct err *err), void *context);
