/* Copies of files: the first few small ones in memory, and the rest in one file that has no name,
 * so that a crash leaves nothing behind. Marks share the copy of a file that has not changed.
 * Failures are negative errnos. */
#pragma once

#include "base/mem.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

struct copies;
struct copy;

/* It will lie in `folder`, and hold at most `max_bytes`. */
struct copies *copies_new(const char *folder, uint64_t max_bytes);
/* After everything in it has been released. */
void copies_free(struct copies *copies);

/* Holds the copy of the file that has this status, if there is one. */
struct copy *copies_find(struct copies *copies, const struct stat *info);
/* Holds a new copy. -EDQUOT past `max_bytes`. With `shared`, copies_find() finds it. */
int copies_add(struct copies *copies, int fd, const struct stat *info, bool shared,
               struct copy **out);
/* Makes it the whole content of `fd`. */
int copies_write(const struct copies *copies, const struct copy *copy, int fd);
/* Accepts NULL. */
void copies_release(struct copies *copies, struct copy *copy);

/* Makes `size` bytes of `from`, from `offset` on, the whole content of `to`, holes and all. */
int copies_transfer(int from, off_t offset, off_t size, int to);
