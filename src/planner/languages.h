#pragma once

#include "base/buf.h"
#include "base/err.h"
#include "base/strlist.h"

enum language_kind { LANGUAGE_PYTHON, LANGUAGE_SHELL, LANGUAGE_OTHER };

struct language {
    const char *name;
    const char *aliases; /* each between spaces */
    const char *extension;
    enum language_kind kind;
    const char *command[4]; /* the script's path follows */
};

/* In any letter case; NULL is Python. */
const struct language *language_find(const char *name, struct err *err);
/* Adds each path that language_locate() could start from, for any language. */
void language_search_all(struct strlist *found);
/* Finds the program of any language but Python. `*outside`, for the caller to free, is its path if
 * that is not among the system's, which every sandbox has. */
int language_locate(const struct language *language, char **outside, struct err *err);
/* A script as its interpreter needs it: a shell reads no byte-order mark, and only LF as a line
 * end. The result borrows from `code` or from `room`, and starts where `code` does only if it is
 * the same. */
struct bytes language_clean(const struct language *language, struct bytes code, struct buf *room);

#define SYSTEM_PATH "/usr/local/bin:/usr/bin:/bin:/usr/local/sbin:/usr/sbin:/sbin"
