/* Lists of certificate authorities, as PEM. Nothing here looks inside a certificate. */
#pragma once

#include "base/buf.h"

#define ROOTS_MAX (2 * MIB)

/* Adds the host's own list. Returns its path, or NULL if the host has none. */
const char *roots_read_system(struct buf *pem);
/* Puts the next certificate of `pem` in `der`, in place of what that holds, and moves past it. */
bool roots_next(struct bytes *pem, struct buf *der);
