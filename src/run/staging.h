/* Puts a program's files and its script into its box, before any of its code runs. */
#pragma once

#include "pool/box.h"
#include "run/changes.h"
#include "run/ending.h"
#include "run/input_file.h"

struct staging {
    const struct program *program;
    const struct box *box;
    struct index_cache *indexes; /* may be NULL */

    struct timespec began;    /* before anything was written */
    struct changes *changes;  /* NULL if the request is `unlisted` */
    char *script;             /* NULL if the code needs no file */
    char *script_folder;      /* where its imports start from */
    struct lent_script *lent; /* if `script` is one */
    bool wants_fonts;         /* the runner is to list them; see font_cache.h */
    struct input_file *input; /* NULL where a pipe or a terminal carries it */
    bool lacks_input;         /* and that is what failed */
    int rc;
    struct err err;
};

/* A box's workspace, with the guards of its policy. */
struct workspace staging_workspace(const struct pool_setup *setup, const struct box *box);

struct staging staging_new(const struct program *program, const struct box *box,
                           struct index_cache *indexes);
void staging_free(struct staging *staging);

/* Is it little enough to be done on the loop? */
bool staging_is_light(const struct staging *staging);
/* On the loop: begins to count changes, if that is brief. If not, staging_perform() does. */
bool staging_try_begin(struct staging *staging);
/* Takes a struct staging, on any thread. */
void staging_perform(void *context);
/* After a failure, says whose it is: sets `obstacle`, `limit` or `fault`. */
void staging_blame(const struct staging *staging, struct run_end *end);
/* Afterwards, removes a script that was only lent, and the input. */
void staging_take_back(struct staging *staging);
/* Likewise a step's script that has its own name, unless it was to be kept. */
void staging_remove_script(const struct staging *staging);
