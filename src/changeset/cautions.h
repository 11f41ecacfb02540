/* Changes that deserve a second look, since the host may act on them with nobody asking. */
#pragma once

#include "changeset/pending.h"

/* Why, as the end of a sentence about the file; or NULL. It is a help, not a wall. */
const char *caution_for(const struct kept_set *set, const struct change *change);
