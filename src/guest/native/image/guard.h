/* Restored memory is a private mapping of the image, which differs from the memory that it stands
 * for in two ways. A discarded page comes back as the image has it, where jemalloc counts on zeros.
 * And a mapping that realloc() grows runs off the image's end. So a filter has those two calls fail
 * there, and allocators clear and copy for themselves. It is no wall. */
#pragma once

#include "guest/native/image/format.h"

#include <linux/filter.h>

#define GUARD_SPANS_MAX 128
#define GUARD_CODE_MAX (64 + 16 * GUARD_SPANS_MAX)

struct guard {
    struct image_run spans[GUARD_SPANS_MAX + 1];
    size_t count;
    /* Only calls from this code are refused, since other programs inherit the filter. */
    struct image_run caller;
};

/* In the order of their addresses. When there are too many, the two nearest are joined. */
void guard_add(struct guard *guard, uint64_t start, uint64_t end);
/* Returns the number of instructions. */
unsigned short guard_compile(const struct guard *guard, struct sock_filter code[GUARD_CODE_MAX]);
