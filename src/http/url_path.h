/* The path of a URL, in the forms that a rule is held against. The caller frees each result. */
#pragma once

#include "base/buf.h"

/* As RFC 3986 6.2.2 has it, and with no empty segment: no "." or "..", and only those escapes that
 * are needed, in upper case. NULL unless it starts with "/", has whole escapes, and no "#". */
char *url_path_normal(struct bytes path);
/* What the most lenient server would make of a normal path: every escape undone, over and over, a
 * backslash for a slash, and no ";parameters". NULL if servers could then climb out of a folder, or
 * disagree on the characters. */
char *url_path_loosest(const char *normal);
/* A "*" at the pattern's end stands for anything, and any other for a part of one segment. */
bool url_path_matches(const char *pattern, const char *path);
