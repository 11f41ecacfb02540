/* Reads a .netrc, where pip, uv and go look for a host's password. */
#pragma once

#include <stdbool.h>

/* The first entry for `machine`. A `default` entry is never taken: it would go to every index. On
 * success the caller frees both, and either may be NULL. */
bool netrc_find(const char *text, const char *machine, char **user, char **password);
