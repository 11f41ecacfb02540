/* The folders and cgroups that a zone makes on the host. Their names say which engine they belong
 * to, so that whatever a crash leaves can be found and removed. */
#pragma once

#include "sandbox/plan.h"

#define LITTER_NAME_SIZE 64

/* A name for a new zone of the calling engine. Its boxes' cgroups are NAME-ANYTHING. */
void litter_name(char out[LITTER_NAME_SIZE]);
/* Removes all that a zone made. Returns false if something is still in use. */
bool litter_remove(const struct plan *zone);
/* Removes, from the places that this zone uses, what dead engines left there, and kills what is
 * still in their cgroups. Returns false if that has yet to end. */
bool litter_sweep(const struct plan *zone);
