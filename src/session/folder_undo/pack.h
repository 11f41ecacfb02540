/* Copies of files, in one file that has no name, so that a crash leaves nothing behind. Marks share
 * the copy of a file that has not changed. Failures are negative errnos. */
#pragma once

#include "base/mem.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/stat.h>

struct pack;
struct packed;

/* It will lie in `folder`, and hold at most `max_bytes`. */
struct pack *pack_new(const char *folder, uint64_t max_bytes);
/* After everything in it has been released. */
void pack_free(struct pack *pack);

/* Holds the copy of the file that has this status, if there is one. */
struct packed *pack_find(struct pack *pack, const struct stat *info);
/* Holds a new copy. -EDQUOT past `max_bytes`. With `shared`, pack_find() finds it. */
int pack_add(struct pack *pack, int fd, const struct stat *info, bool shared, struct packed **out);
/* Makes it the whole content of `fd`. */
int pack_write(const struct pack *pack, const struct packed *packed, int fd);
/* Accepts NULL. */
void pack_release(struct pack *pack, struct packed *packed);

/* Makes `size` bytes of `from`, from `offset` on, the whole content of `to`. */
int pack_copy(int from, off_t offset, off_t size, int to);
