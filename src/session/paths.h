/* The names by which a caller reaches a session's files, and what it is told when one won't do. */
#pragma once

#include "session/parts.h"

#define SESSION_FILE_MAX (100 * MIB)

struct workspace paths_workspace(const struct session_parts *parts);
/* Relative to the workspace, which is itself ".". The caller frees it. NULL if it leads outside. */
char *paths_relative(const struct session_parts *parts, const char *path, struct err *err);
int paths_too_large(const char *path, const char *bound, uint64_t bytes, struct err *err);
