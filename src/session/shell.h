/* A lasting shell: the commands that one bash takes in turn, and a new bash when that has ended.
 * Its commands run beside the session's steps. */
#pragma once

#include "session/parts.h"

struct shell;

/* Its bash starts with the first command. */
/* With `inherits`, its first bash takes the state that a shell of that name has saved. */
struct shell *shell_new(const struct session_parts *parts, const char *name, bool inherits);
/* Kills its bash, with that one's jobs. It must not be busy. */
void shell_free(struct shell *shell);
bool shell_is_busy(const struct shell *shell);
/* As session_submit(), for one that is not busy. */
int shell_submit(struct shell *shell, const struct request *request, const struct run_hooks *hooks,
                 struct run **out, struct err *err);
bool shell_is_running(const struct shell *shell);

enum shell_saving { SHELL_SAVED, SHELL_SAVED_BUT_JOBS, SHELL_NOT_SAVED, SHELL_HAS_NO_STATE };

/* Puts its state among the box's files. A command that comes meanwhile waits. The reply never
 * fails: shell_saving() then says how it went. */
void shell_save(struct shell *shell, struct part_reply reply);
enum shell_saving shell_saving(const struct shell *shell);
