/* A file or a folder of a session, as a tar archive. The first entry is the file by its name, or
 * the folder as ".". Pipes and sockets are left out. These block, and the caller acts as the run.
 */
#pragma once

#include "session/paths.h"

struct pack;

/* Borrows the place. */
struct pack *pack_new(const struct place *place);
void pack_free(struct pack *pack);

/* Does a bounded part of the work, and adds what fits to `out`, which has room for several headers.
 * Returns 1 while there is more. It looks at everything before it adds anything, so that it fails
 * later only if the files change. */
int pack_more(struct pack *pack, struct buf *out, struct err *err);
