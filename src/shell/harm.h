/* Commands that are plainly destructive, whatever the allowlist says. */
#pragma once

#include "shell/visitor.h"

bool shell_is_destructive(const struct shell_word *words, size_t count);
/* Would writing to this path overwrite a disk or the like? */
bool shell_is_raw_device(const char *path);
