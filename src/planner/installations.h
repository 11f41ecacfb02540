/* Finds where a compiler or a runtime on our PATH is installed, and which parts of that hold no
 * credentials. */
#pragma once

#include "base/err.h"
#include "base/strlist.h"

/* Lists are words with spaces between them; paths are relative to the installation. */
struct tool {
    const char *toolchain;
    const char *programs; /* in its bin; the first is the one that is looked for */
    const char *marks;    /* an installation has one of these */
    const char *own;      /* the parts that are the tool's, wherever it is installed */
    const char *whole;    /* more, where nothing else of the user's is installed beside it */
    const char *question; /* has a version manager's shim, "$0", print the real program's path */
};

/* Ends with a NULL toolchain. */
extern const struct tool installation_tools[];

/* Sets `*prefix` to the real path of the installation that `program` belongs to or starts, for the
 * caller to free; or to NULL if the program is the system's own. Fails if there is no telling, or
 * if a run that writes `changeable` could have chosen it. */
int installation_find(const struct tool *tool, const char *program,
                      const struct strlist *changeable, char **prefix, struct err *err);
/* Does the real folder hold the user's other things too, as ~/.local does? */
bool installation_is_shared(const char *prefix);
void installation_list(const char *words, struct strlist *list);
