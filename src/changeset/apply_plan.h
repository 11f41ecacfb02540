/* From the chosen changes to the moves that apply them, or to the conflicts that forbid it. */
#pragma once

#include "changeset/pending.h"

/* Also chooses what those changes can't do without: the folders above them, and the removal of all
 * that is in a folder which becomes a file. `moves` is sorted, and is as moves_stage() takes it. */
int apply_plan(const struct kept_set *set, struct pending *pending, struct ledger *moves,
               struct strlist *conflicts, struct err *err);
