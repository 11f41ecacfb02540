/* Marks to go back to. Each is a paused fork of the interpreter, and the engine's copy of the
 * files. Each of the calls that answer comes only after the last has answered. */
#pragma once

#include "pool/setup.h"
#include "session/folder_undo/folder_marks.h"
#include "session/worker.h"

/* The marks that a session keeps. One more drops the oldest, with a warning. */
#define UNDO_MARKS_MAX 8

struct undo;

/* Takes over `folder`. */
struct undo *undo_new(struct event_base *events, const struct pool_setup *setup,
                      struct supervisor *supervisor, struct worker *worker,
                      struct folder_marks *folder);
/* Accepts NULL. */
void undo_free(struct undo *undo);

/* Refuses in a session that has no Python. */
int undo_check_possible(const struct undo *undo, struct err *err);
/* Makes a mark, which is then the last of undo_list_marks(). The interpreter must be usable. */
void undo_checkpoint(struct undo *undo, struct part_reply reply);
/* ERR_NOT_FOUND if there is no going back to that mark. */
int undo_check_mark(const struct undo *undo, const char *name, struct err *err);
/* For one that has just passed that check. All marks stay usable. */
void undo_rollback(struct undo *undo, const char *name, struct part_reply reply);
/* Does nothing if there is no such mark. */
void undo_drop_mark(struct undo *undo, const char *name);
json_t *undo_list_marks(const struct undo *undo);
/* A session that goes on from another counts on, so that no old name leads to a new mark. */
uint64_t undo_count_made(const struct undo *undo);
void undo_count_from(struct undo *undo, uint64_t made);

/* An atomic step's mark, which has the interpreter only if the step runs there. */
void undo_mark_step(struct undo *undo, bool with_interpreter, struct part_reply reply);
/* False if a thread could not be brought back. The step then runs, but undo_step() does nothing,
 * and says why. */
bool undo_has_step_mark(const struct undo *undo);
void undo_step(struct undo *undo, struct part_reply reply);
/* At the end of each step. The copies of an atomic one's files stay, for the next to share. */
void undo_end_step(struct undo *undo);
/* Before a step that is not atomic: frees those copies. */
void undo_drop_step_files(struct undo *undo);

/* Has the last going back left changes in the workspace? */
bool undo_leaves_workspace(const struct undo *undo);
/* What the last checkpoint won't undo, or what the last going back did not. */
const struct strlist *undo_warnings(const struct undo *undo);
