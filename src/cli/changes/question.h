/* The end of a reviewed `run` or `exec`. */
#pragma once

#include "cli/backend.h"

/* Sums up the changes on standard error. With `may_ask` and a terminal it asks what to do with
 * them, and otherwise prints the commands. Returns EXIT_OURS if what was asked for could not be
 * done. */
int changes_conclude(struct backend *backend, const char *id, bool may_ask);
