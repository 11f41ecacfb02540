/* What an apply does in the host's folder, and how that is taken back.
 *
 * The moves are a ledger: `host` is what a path has, and `tree` what it is to get. New versions are
 * made in a staging folder, as N.new for the Nth move, and renamed into place. Old ones wait there
 * as N.old. So each path is whole at every moment, and the folder itself says how far things got.
 */
#pragma once

#include "changeset/ledger.h"

struct moves {
    int folder_fd, staging_fd;
    struct ledger *ledger;
};

/* Makes each new version from the run's tree, and puts the state of that in its place in the
 * ledger. `tree.mode` has the permissions that it gets. */
int moves_stage(const struct moves *moves, int tree_fd, struct err *err);
/* If a path is no longer as the ledger says, it stops, and sets `*conflict` to that path. */
int moves_make(const struct moves *moves, const char **conflict, struct err *err);
/* From any point, and any number of times. A path that somebody has changed since is left alone. */
int moves_undo(const struct moves *moves, struct err *err);

#define MOVES_NAME_SIZE 32
/* The name in the staging folder of a move's old version, or NULL if that is not there. */
const char *moves_find_old(const struct moves *moves, size_t index, char name[MOVES_NAME_SIZE]);
/* Has its new version left the staging folder? */
bool moves_was_placed(const struct moves *moves, size_t index);
/* Removes both versions from the staging folder, or only the new one. */
void moves_clear(const struct moves *moves, size_t index, bool old_too);
