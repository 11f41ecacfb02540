/* Answers that are slow to get, kept in the user's cache folder. The engine trusts them, so no run
 * may write there. Everything works without it, only slower. */
#pragma once

#include "base/buf.h"

/* The caller frees it. NULL if there is no place for one. */
char *cache_dir(void);
/* False unless the entry exists and only we could have written it. */
bool cache_read(const char *kind, struct bytes key, struct buf *into);
void cache_write(const char *kind, struct bytes key, struct bytes value);
