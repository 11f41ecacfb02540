/* Covers a reviewed folder with an overlay, in a box's own namespaces. */
#pragma once

#include "base/err.h"
#include "sandbox/plan.h"

/* For a box whose GRANT_OVERLAY is attached read-only at its path. `store_fd` is a detached mount
 * with "upper" and "work" in it. Returns a descriptor of "upper". It fails, too, where the overlay
 * would mount and then refuse ordinary work. */
int overlay_mount(const struct plan *box, int scratch_fd, int store_fd, struct err *err);
