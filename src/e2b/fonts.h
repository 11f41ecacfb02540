/* A sandbox's code can't be trusted with the list of fonts that others get (run/font_cache.h), and
 * E2B's clients make no single runs, which can. So we make one for them. */
#pragma once

#include "e2b/sandbox.h"

/* After a cell. If that had to list the fonts, a run of the tenant's lists them for later
 * sandboxes.
 */
void e2b_keep_fonts(struct e2b_sandbox *sandbox, const struct request *cell);
