/* The driver of a run in a box of its own, from taking the box to killing it. */
#pragma once

#include "pool/pools.h"
#include "run/driver.h"

/* As engine_submit(). */
int single_submit(struct event_base *events, struct pools *pools, struct runs *runs,
                  const struct request *request, const struct run_hooks *hooks, struct run **out,
                  struct err *err);
