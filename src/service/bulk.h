/* JSON that may be too large to encode or free on the loop. What is small is done at once. */
#pragma once

#include "base/codec.h"
#include "io/workers.h"

/* Text of this size takes a millisecond or two to parse. */
#define BULK_BYTES (64 * KIB)

/* May take the text's data. `overflowed` is set if the value did not fit. */
typedef void bulk_encoded(void *context, struct buf *text);

/* Calls `then` with compact JSON, now or later. Nobody may change the value until then. */
void bulk_encode(struct workers *workers, const json_t *value, size_t max, bulk_encoded *then,
                 void *context);
/* Takes over a reference. */
void bulk_discard(struct workers *workers, json_t *value);
