/* What lies beneath a folder of a session. Paths and errors are as in session/files.h. */
#pragma once

#include "session/paths.h"
#include "session/session.h"

#define SESSION_LISTING_MAX 10000

/* Answers {files: [{path, size, type}], truncated}, sorted. `path` may be NULL or "", for the
 * workspace. Types are "file", "directory", "link" and "other". */
int session_list_files(struct session *session, const char *path, struct session_reply reply,
                       struct err *err);
/* The same of what is directly in the folder. */
int session_list_children(struct session *session, const char *path, struct session_reply reply,
                          struct err *err);
/* The same of a project's own files, as session/survey.h has them, and with `left_out`. */
int session_list_own_files(struct session *session, const char *path, struct session_reply reply,
                           struct err *err);

/* One line of a listing. */
json_t *listing_describe(const struct tree_entry *entry);
/* The space taken in the whole workspace that `place` is in, as far as a listing would go. The
 * caller acts as the run. */
uint64_t listing_count_bytes(const struct place *place);
