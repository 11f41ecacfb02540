/* What a tenant keeps: its bound, and the sets that a killed engine left unfinished. */
#pragma once

#include "changeset/kept_set.h"

#define UPKEEP_SETS_MAX 1000
#define UPKEEP_BYTES_MAX (20 * GIB)

/* The files of a set that are there while an apply is under way, or was interrupted. */
#define SET_JOURNAL "journal"
#define SET_APPLIED "applied"

bool upkeep_is_interrupted(const struct kept_set *set);
/* Finished, with nothing left to apply or to tidy. No listing shows it, so it must be removed. */
bool upkeep_is_spent(const struct kept_set *set);
/* For a set that has been entered, and whose run is over. Returns 1 if it is to stay. */
int upkeep_finish(struct kept_set *set, struct err *err);
/* Finishes the sets that no engine holds, and removes those that have no change. */
void upkeep_recover(int store_fd, const struct strlist *ids);
/* ERR_TOO_LARGE if the tenant may make no further set. */
int upkeep_check_room(int store_fd, struct err *err);
