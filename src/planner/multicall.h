/* Finds programs that are several commands in one file, as BusyBox and some builds of coreutils
 * are. The kernel allows a file, and whoever starts it chooses the name that it goes by. */
#pragma once

#include "base/strlist.h"

/* A sentence, for the caller to free, if the file of one of the paths in `commands` has the name of
 * another command in its own folder or in one of `search_path`; else NULL. */
char *multicall_find(const struct strlist *commands, const char *search_path);
