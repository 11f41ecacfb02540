/* Takes the files out of an upload's body, raw or multipart and perhaps gzip, a bounded piece at a
 * time. No I/O. Errors are ERR_INVALID. */
#pragma once

#include "e2b/multipart.h"

struct unpacking;

/* Of the request's headers, each of which may be NULL. */
int unpacking_new(const char *type, const char *encoding, struct unpacking **out, struct err *err);
/* Accepts NULL. */
void unpacking_free(struct unpacking *unpacking);

/* Copies up to 256 KiB. Add more only after unpacking_next() has asked for it. */
void unpacking_add(struct unpacking *unpacking, struct bytes data);
void unpacking_end(struct unpacking *unpacking);

enum unpacking_step {
    UNPACKING_WANTS_MORE,
    UNPACKING_WORKED, /* there is nothing to do but go on */
    UNPACKING_BEGIN,  /* `data` is the file's name, with a NUL after it; empty if it has none */
    UNPACKING_DATA,
    UNPACKING_END,
    UNPACKING_DONE,
};

/* Returns a step, or an error. `data` lasts until the next call. */
int unpacking_next(struct unpacking *unpacking, struct bytes *data, struct err *err);
