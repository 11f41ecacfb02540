/* Makes a process's descriptors what they were when they were noted. Its threads are stopped. */
#pragma once

#include "guest/native/descriptors.h"

/* In a fork that is to wait: each that a rollback makes anew becomes a duplicate of `stand_in`. Or
 * the interpreter could close its end of a pipe, and the other end would not notice. */
void descriptors_let_go(const struct descriptors *all, int stand_in);
/* In a fork, after a rollback. Each `moved` of the request, "INODE:PATH", is a file that has been
 * made anew. `answer` may get a `warning`. */
int descriptors_rewind(const struct descriptors *all, const struct frame *request,
                       struct buf *answer, struct err *err);

/* In a restored image, which has only 0, 1, 2 and `*link`. That moves to `link_place`. The request
 * is as for moves.h, and names the `temp` folder.
 *
 * `answer` gets a `warning` for each that is missing, and a `far_end` for each descriptor that
 * stands in for a process which is gone. Whoever waits for that process notices once it is closed.
 */
int descriptors_restore(const struct descriptors *all, int *link, int link_place,
                        const struct frame *request, struct buf *answer, struct err *err);

/* After that, and after all else that opens its files, since any close() drops a file's locks. */
void descriptors_retake_locks(const struct descriptors *all, struct buf *answer);

/* A new file with no name, in the folder that the request has under `key`. The name that it had
 * begins with `prefix`. */
int descriptors_make_unnamed(const struct frame *request, const char *key, const char *prefix,
                             struct bytes contents);
