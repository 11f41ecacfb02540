/* Which grants we may put to the user. What a run says that it lacked is hostile: it can name a key
 * in the hope that someone pastes our advice. So doubt means silence. */
#pragma once

#include "base/strlist.h"

/* Each takes a real path that exists. */
bool fair_is_narrow(const char *path); /* neither a home, nor a folder that many share */
bool fair_to_read(const char *path);
bool fair_to_write(const char *path);
/* For a program on our PATH, and for its libraries. These often lie in a hidden folder. */
bool fair_to_execute(const char *path);
bool fair_to_load(const char *path);
/* HOST or HOST:PORT, as an entry for network.allow that the caller frees. NULL unless it can be a
 * public host. */
char *fair_host(const char *text);
