/* The part of a session's marks that covers its workspace and /tmp. The engine keeps it outside the
 * sandbox, where it takes none of the session's room, and its code can't reach it. Each call that
 * answers comes only after the last has answered. */
#pragma once

#include "base/frame.h"
#include "io/workers.h"
#include "pool/box.h"
#include "pool/setup.h"

struct folder_marks;

/* Borrowed for the reply. */
struct folder_outcome {
    const struct err *err;       /* NULL if it went well */
    bool is_past_limit;          /* that is limits.disk */
    const char *warning;         /* or NULL */
    const struct strlist *moved; /* as in restore_notes */
};

struct folder_reply {
    void (*done)(void *context, const struct folder_outcome *outcome);
    void *context;
};

/* `setup` and `box` must last while a call is open. It does no work before the first mark. */
struct folder_marks *folder_marks_new(struct workers *workers, const struct pool_setup *setup,
                                      struct box *box);
/* Accepts NULL. */
void folder_marks_free(struct folder_marks *marks);

/* Replaces any mark of that name. `facts` are a paused interpreter's, or empty. */
void folder_marks_save(struct folder_marks *marks, const char *name, struct bytes facts,
                       struct folder_reply reply);
void folder_marks_restore(struct folder_marks *marks, const char *name, struct folder_reply reply);
/* Its room is given back by the next call. */
void folder_marks_drop(struct folder_marks *marks, const char *name);
