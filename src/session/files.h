/* Files out of a session, while its code may be changing every name. session/session.h describes
 * these. */
#pragma once

#include "session/paths.h"

#define SESSION_LISTING_MAX 10000

int files_open(const struct session_parts *parts, const char *path, uint64_t *size,
               struct err *err);
int files_list(const struct session_parts *parts, const char *path, struct session_reply reply,
               struct err *err);
/* The space that the workspace takes, as far as a listing would go. */
uint64_t files_count_bytes(const struct workspace *workspace);
