/* Where on the host zones keep our files and their runs' private folders. No grant may cover a
 * place that is in use: a run would read the others' files, or replace what a template loads. */
#pragma once

#include "base/strlist.h"

/* In order of preference. */
enum temp_dir {
    TEMP_DIR_TMPDIR,
    TEMP_DIR_TMP,
    TEMP_DIR_VAR_TMP,
    TEMP_DIR_SHM,
    TEMP_DIR_CHOICES,
    /* No choice of ours: `fumehood setup` makes it, for runs that may execute nothing of theirs. */
    TEMP_DIR_ACCOUNT = TEMP_DIR_CHOICES,
    TEMP_DIR_COUNT,
};

typedef unsigned temp_dir_set;

temp_dir_set temp_dir_bit(enum temp_dir place);
/* Without links, for the caller to free; NULL if we can't make folders there. */
char *temp_dir_resolve(enum temp_dir place);
/* Those that lie in any of these paths. */
temp_dir_set temp_dirs_within(const struct strlist *granted);
/* The folder for temporary files, as temp_dir_resolve() gives it: the first that is not in `avoid`.
 */
char *temp_dirs_choose(temp_dir_set avoid, enum temp_dir *chosen);
/* The same for large files that have no name: on a disk if it can be, and never NULL. */
char *temp_dirs_choose_for_bulk(temp_dir_set avoid);
