/* The spelling of network entries. Matching a destination against them is the proxy's job. */
#pragma once

#include "policy/names.h"

#include <stdbool.h>

key_normalizer host_pattern, host_range, host_proxy;
/* Does the normal entry `wide` allow all that `narrow` does? */
bool host_covers(const char *wide, const char *narrow);
/* The caller frees each of these. */
char *host_without_port(const char *entry);
char *host_hide_credentials(const char *proxy);
/* The same, on some port. */
bool host_covers_name(const char *wide, const char *name);
/* Is it a name in lower case, with no final dot, that no resolver would take for an address? */
bool host_is_name(const char *name);
