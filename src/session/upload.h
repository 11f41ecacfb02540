/* Files into a session. Each is written under another name, and takes its own when it is whole and
 * the audit log knows of it. session/session.h describes these. */
#pragma once

#include "base/buf.h"
#include "session/reply.h"

struct session_parts;
struct session_upload;

int upload_begin(const struct session_parts *parts, const char *path, uint64_t size,
                 struct session_upload **out, struct err *err);
/* Each call writes no more than it is given, on the caller's thread. */
int session_upload_add(struct session_upload *upload, struct bytes data, struct err *err);
/* Writes `rest` too, which is borrowed until the reply. Frees the upload, whatever happens. */
int upload_finish(const struct session_parts *parts, struct session_upload *upload,
                  struct bytes rest, struct session_reply reply, struct err *err);
/* Frees it. The old file stays. */
void session_upload_abort(struct session_upload *upload);
