/* Change sets and their changes, as callers get them. /openapi.json has the fields. */
#pragma once

#include "changeset/pending.h"

/* Without its changes. */
json_t *listing_of_set(const struct kept_set *set);
/* Adds the chosen changes to that, a count of the ignored ones that were not chosen, and what is
 * withheld. `warnings` says the last two in sentences. */
void listing_add_changes(json_t *listing, const struct kept_set *set, const struct pending *pending,
                         struct strlist *warnings);
/* A sentence for each chosen change that has a caution. */
void listing_add_cautions(const json_t *listing, struct strlist *warnings);
