/* A function that can fail returns a negative errno and fills a caller-owned message. Callers add
 * context on the way up; only the top prints. `err` may be NULL. */
#pragma once

#include "base/mem.h"

#include <errno.h>

struct err {
    char text[768];
};

/* Each returns the errno, so that it can end a function. It is negative whatever `code` is, so a
 * failure can be taken neither for success nor for a descriptor. */
int err_set(struct err *err, int code, const char *format, ...) PRINTF_LIKE(3, 4);
/* "FORMAT: what errno says". */
int err_sys(struct err *err, const char *format, ...) PRINTF_LIKE(2, 3);
/* "FORMAT: the message so far". */
int err_wrap(struct err *err, int code, const char *format, ...) PRINTF_LIKE(3, 4);

/* Prints "fumehood: ...\n" to standard error, with control characters escaped. */
void err_log(const char *format, ...) PRINTF_LIKE(1, 2);
