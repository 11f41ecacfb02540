/* The folders that E2B's clients name. */
#pragma once

#include "session/session.h"

/* e2b_path(), for what the file calls can reach: /home/user and /tmp. The caller frees it. */
char *e2b_file_path(const struct session *session, const char *given, struct err *err);
/* The folder for a program to start in, as the kernel has it. ERR_INVALID if it is known to be
 * missing. The caller frees it. */
char *e2b_start_folder(const struct session *session, const char *given, struct err *err);
/* The file of the home folder that a login shell would read, as the kernel has it, or NULL. The
 * caller frees it. */
char *e2b_find_profile(const struct session *session);
