/* Commands such as `env` and `xargs`, whose arguments end in another command. */
#pragma once

#include "shell/visitor.h"

#define SHELL_WRAPPED_UNKNOWN SIZE_MAX

/* The index of the word at which that command starts, `count` if there is none, or
 * SHELL_WRAPPED_UNKNOWN. */
size_t shell_find_wrapped(const struct shell_word *words, size_t count);
