/* The validator for shell scripts: a lexer and a filter, not a boundary. */
#pragma once

#include "policy/policy.h"

/* Appends {line, column, text} to `findings`, in source order. It shares nothing with other calls
 * and only reads `policy`, so any thread may call it. */
void shell_validate(struct bytes script, const struct policy *policy, json_t *findings);
/* Does `allowed_commands` have this command, as a script would spell it? It goes by the name alone;
 * the kernel goes by the file. */
bool shell_command_listed(const struct policy *policy, const char *command);
