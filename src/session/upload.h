/* One file of up to SESSION_FILE_MAX into a session, with the folders above it. It is written under
 * another name, and takes its own when it is whole and the audit log knows of it; on failure the
 * old file stays. Paths and errors are as in session/files.h, and no reply has an answer. */
#pragma once

#include "session/session.h"

struct session_upload;

/* `content` is borrowed until the reply. */
int session_write_file(struct session *session, const char *path, struct bytes content,
                       struct session_reply reply, struct err *err);

/* The same in pieces. An upload may outlive its session, and can then only be aborted. `size` is
 * UNLIMITED if it is not known. */
int session_upload_begin(struct session *session, const char *path, uint64_t size,
                         struct session_upload **out, struct err *err);
/* Leaves the policy as the only bound on its size. */
void session_upload_lift_bound(struct session_upload *upload);
/* Each call writes no more than it is given, on the caller's thread. */
int session_upload_add(struct session_upload *upload, struct bytes data, struct err *err);
/* Each of these frees the upload, whatever happens. */
int session_upload_finish(struct session *session, struct session_upload *upload,
                          struct session_reply reply, struct err *err);
void session_upload_abort(struct session_upload *upload);
