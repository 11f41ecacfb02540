/* Answers about changes, for people. All that a run chose is escaped on the way to a terminal. Each
 * takes an answer as /openapi.json describes it. */
#pragma once

#include "changeset/verbs.h"

#include <stdio.h>

void show_sets(FILE *to, const json_t *answer);
/* A line for each of the first `most` changes. */
void show_changes(FILE *to, const json_t *answer, size_t most);
/* On standard error. */
void show_warnings(const json_t *answer);
/* What an apply, a discard or a revert did, with its warnings, on standard error. */
void show_done(enum changeset_verb verb, const json_t *answer);
/* On standard output: as it is, or for a terminal coloured, escaped and paged. Returns an exit
 * status. */
int show_diff(const json_t *answer);
