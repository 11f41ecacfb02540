/* Files that the build embeds in the binary: the Python in src/guest, everything in a folder named
 * "assets", the shared objects that are loaded inside a sandbox, and the program for TLS. */
#pragma once

#include "base/buf.h"

struct asset {
    const char *name; /* the path below src/, such as "guest/boot.py" */
    const char *start;
    const char *end; /* a NUL stands here */
};

/* Ends with a NULL name. */
extern const struct asset assets[];

/* Its data is NULL if there is no such asset. */
struct bytes asset_find(const char *name);
