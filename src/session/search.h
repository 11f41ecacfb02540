/* Finds exact text in a project's own files, as session/survey.h has them. It takes no regular
 * expression, whose cost a caller could choose, since it runs outside the sandbox's limits. */
#pragma once

#include "session/session.h"

#define SEARCH_TEXT_MAX 1024

/* All is borrowed until the reply. */
struct search {
    const char *text; /* one line, of 1 to SEARCH_TEXT_MAX bytes */
    const char *glob; /* as a line of .gitignore, which a file must match; may be NULL */
    bool ignore_case; /* of ASCII letters */
    size_t max_bytes; /* of the answer, as JSON */
};

/* Answers {matches: [{path, line, text}], truncated, unread}. `path` is a file or a folder, as in
 * session/files.h. Binary files are passed over; `unread` counts those too large, or unreadable. */
int session_search(struct session *session, const char *path, const struct search *search,
                   struct session_reply reply, struct err *err);
