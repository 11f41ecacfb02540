/* Keeps snapshots.dir from a policy's runs: it holds other sessions' memory. */
#pragma once

#include "planner/guards.h"

/* A policy that names the folder and also grants it is refused. One that grants the usual folder
 * may know nothing of snapshots: it gets that folder hidden, or where there are no mounts a
 * warning, and `*exposed` gets the path. */
int snapshot_guard_add(const struct guards_order *order, char **exposed, struct err *err);
