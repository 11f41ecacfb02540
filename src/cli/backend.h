/* Where a subcommand's requests go: to an engine of its own, or with --server to that. */
#pragma once

#include "cli/ending.h"
#include "cli/options.h"
#include "engine/engine.h"

struct backend;

#define AUTO_BACKEND CLEANUP(backend_free) struct backend *

/* Loads the policy, and borrows the options. */
int backend_new(const struct options *options, struct backend **out, struct err *err);
/* Starts the engine, unless there is a server. */
int backend_start(struct backend *backend, const struct engine_options *options, struct err *err);
/* Both, for a command that makes few requests. */
int backend_open(const struct options *options, struct backend **out, struct err *err);
/* Waits until nothing of any sandbox is left. */
void backend_close(struct backend *backend);
/* Closes, frees and clears, or does nothing. */
void backend_free(struct backend **backend);

const struct options *backend_options(const struct backend *backend);
/* These three are NULL with --server. */
struct policy *backend_policy(const struct backend *backend);
struct event_base *backend_events(const struct backend *backend);
struct engine *backend_engine(const struct backend *backend);

/* Carries one request out; the agent is the options', and so is the policy if it has none. With
 * `stream`, its output goes to our own as it comes. SIGINT, SIGTERM, SIGHUP and, on our own engine,
 * SIGTSTP cancel it. The user's terminal is as it was when this returns. */
int backend_perform(struct backend *backend, const struct request *request, bool stream,
                    struct ending *ending, struct err *err);
