/* A run on an upgraded connection. Its client types into it and resizes its terminal, in lines of
 * JSON, and reaches its ports by its id. */
#pragma once

#include "run/access.h"
#include "server/call.h"

struct live_run;

/* Release it with free(). */
struct live_runs *live_runs_new(void);
/* NULL unless it is this tenant's, and going on. */
struct access *live_runs_find(const struct live_runs *runs, const struct tenant *tenant,
                              const char *id);

/* Sets the request's input and access. `started` is called when its program has been. */
int live_run_new(struct api_call *call, struct request *request, void (*started)(void *call),
                 struct live_run **out, struct err *err);
/* Once the run has ended. Accepts NULL. */
void live_run_free(struct live_run *run);
const char *live_run_id(const struct live_run *run);

/* What the client sends. False if that is not as documented. */
bool live_run_take(struct live_run *run, struct bytes data);
void live_run_end_input(struct live_run *run);
