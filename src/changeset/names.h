/* File names in JSON, which has only Unicode. A name that is not UTF-8, or that starts with a
 * double quote, is quoted as git quotes it: "caf\351". */
#pragma once

#include "base/buf.h"
#include "base/strlist.h"

#include <jansson.h>

/* Always quotes, with octal escapes. */
void name_add_quoted(struct buf *into, const char *name);

json_t *name_to_json(const char *name);
json_t *names_to_json(const struct strlist *names);
/* NULL if it is not a name. The caller frees it. */
char *name_from_json(const json_t *value);
/* False if it is not a list of names. */
bool names_from_json(const json_t *list, struct strlist *names);
