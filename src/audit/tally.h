/* A table of a fixed size. When it is crowded, a new key pushes out a row of little weight. */
#pragma once

#include "base/buf.h"

struct tally;

/* Rows begin with this. */
struct tally_row {
    uint64_t hash;
    uint64_t weight; /* 0 in a new row; the caller raises it */
};

struct tally *tally_new(size_t row_count, size_t row_size);
void tally_free(struct tally *tally);
void *tally_find(struct tally *tally, const struct bytes *key_parts, size_t count);
/* Any row below `row_count`; its weight is 0 if it is not in use. */
const void *tally_row(const struct tally *tally, size_t index);
bool tally_has_pushed_out(const struct tally *tally);
