/* Writes changes to the host's folder, under a journal. The caller has the folder's lock.
 *
 * SET_JOURNAL is written before the folder is touched, and SET_APPLIED once every move is made.
 * With the first alone an apply is taken back, and with the second it is concluded. */
#pragma once

#include "changeset/pending.h"

/* Applies the chosen changes, all or none. With conflicts it fails as ERR_BUSY, and names them.
 * After a success, SET_APPLIED stays until apply_forget(). */
int apply_chosen(const struct kept_set *set, struct pending *pending, struct strlist *conflicts,
                 struct err *err);
/* For a set with SET_APPLIED: settles its paths, and clears the staging folder away. */
int apply_conclude(const struct kept_set *set, struct err *err);
void apply_forget(const struct kept_set *set);
/* For a set with only SET_JOURNAL, which stays until apply_forget(). A path that was applied, and
 * that somebody has changed since, stays as it is: `edited` gets it, and `warnings` a sentence. */
int apply_take_back(const struct kept_set *set, struct strlist *edited, struct strlist *warnings,
                    struct err *err);
