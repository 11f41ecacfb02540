/* Carries pending changes from one set to another, as for a session's fork. Each goes with the
 * state of the host's file that it was made from, so that a conflict stays one. Every call blocks.
 */
#pragma once

#include "changeset/changeset.h"
#include "changeset/ledger.h"

/* What the run has touched so far, sorted. */
int handover_list(const struct changeset *set, struct ledger *changes, struct err *err);
/* For a new set whose tree has been given those changes. It sorts them. */
int handover_inherit(const struct changeset *set, struct ledger *changes, struct err *err);

/* The caller frees it. */
char *handover_spell_state(const struct file_state *state);
/* FILE_STATE_UNKNOWN for any text that is not one. */
struct file_state handover_read_state(struct bytes text);

/* A paused session's set stays, for review meanwhile. The first notes whose it is; the second
 * removes it if it has that note, once the resumed session has a set of its own. */
int handover_promise(const struct changeset *set, const char *session_id, struct err *err);
void handover_redeem(const char *tenant, const char *id, const char *session_id);
