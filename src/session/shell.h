/* A lasting shell: the commands that one bash takes in turn, and a new bash when that has ended.
 * Its commands run beside the session's steps. */
#pragma once

#include "session/parts.h"

struct shell;

/* Its bash starts with the first command. */
struct shell *shell_new(const struct session_parts *parts);
/* Kills its bash, with that one's jobs. It must not be busy. */
void shell_free(struct shell *shell);
bool shell_is_busy(const struct shell *shell);
/* As session_submit(), for one that is not busy. */
int shell_submit(struct shell *shell, const struct request *request, const struct run_hooks *hooks,
                 struct run **out, struct err *err);
