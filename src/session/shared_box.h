/* A box serves one request at a time, and a session's steps, shell commands and processes overlap.
 * This is where they meet. */
#pragma once

#include "pool/box.h"

struct shared_box;

struct shared_box *shared_box_new(struct box *box);
/* Nobody may be waiting. */
void shared_box_free(struct shared_box *shared);

/* As box_confirm_guards(), for any number of callers. */
void shared_box_confirm_guards(struct shared_box *shared, void (*guarded)(void *context),
                               void *context);

/* Around a step or a shell command, whose result tells of all that the box notes meanwhile. The
 * notes are cleared unless another is still collecting them. */
void shared_box_claim_notes(struct shared_box *shared);
void shared_box_release_notes(struct shared_box *shared);
bool shared_box_notes_are_claimed(const struct shared_box *shared);
