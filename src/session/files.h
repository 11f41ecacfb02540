/* A session's files, one name at a time, while its code may be changing every name.
 *
 * A path is relative to the workspace, or absolute as the code sees the workspace.
 * No link is followed, here or in session/listing.h, upload.h and transfer.h. Errors:
 *   ERR_INVALID    the path leaves the workspace, passes through a link, or is the wrong kind of
 * file ERR_NOT_FOUND  there is no such file ERR_FORBIDDEN  its mode, or the policy, forbids it
 *   ERR_TOO_LARGE  past a bound that the error names */
#pragma once

#include "session/session.h"

/* Returns a descriptor of a regular file of up to SESSION_FILE_MAX, for the caller to close. The
 * code may change the file at any time: read at most `*size` bytes, expect fewer, and don't map it.
 */
int session_open_file(struct session *session, const char *path, uint64_t *size, struct err *err);
/* The same with another bound, which may be UNLIMITED. */
int session_open_file_up_to(struct session *session, const char *path, uint64_t max, uint64_t *size,
                            struct err *err);
/* Answers {path, size, type, mode, modified, target}. Of a link, it describes the link. */
int session_stat(struct session *session, const char *path, struct session_reply reply,
                 struct err *err);

/* These have audit records, and no answer. The first two make the folders above. */
int session_make_dir(struct session *session, const char *path, struct session_reply reply,
                     struct err *err);
/* As rename(2). */
int session_move(struct session *session, const char *path, const char *to,
                 struct session_reply reply, struct err *err);
/* With all that is in it. */
int session_remove(struct session *session, const char *path, struct session_reply reply,
                   struct err *err);
