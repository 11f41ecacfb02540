/* A function that can fail returns a negative errno and fills a caller-owned message. Callers add
 * context on the way up; only the top prints. `err` may be NULL. */
#pragma once

#include "base/mem.h"

#include <errno.h>

/* Whose fault it is. The engine's callers go by this, and never by the errno: the kernel's ENOSPC
 * or EPERM may mean anything. Only err_refuse() blames the caller. */
enum err_kind {
    ERR_INTERNAL,  /* ours, or the host's */
    ERR_SHORTAGE,  /* the host is out of descriptors, processes or memory for now */
    ERR_STOPPING,  /* we take no new work */
    ERR_INVALID,   /* a wrong call */
    ERR_FORBIDDEN, /* by the policy, or by a file's mode */
    ERR_NOT_FOUND, /* a session, mark, file or folder */
    ERR_BUSY,      /* with another call */
    ERR_TOO_LARGE, /* past a fixed bound, or a limit on size */
    ERR_QUOTA,     /* the tenant has had its share for now */
};

#define ERR_TEXT_SIZE 768

struct err {
    char text[ERR_TEXT_SIZE];
    enum err_kind kind;
};

/* Each returns the errno, so that it can end a function. It is negative whatever `code` is, so a
 * failure can be taken neither for success nor for a descriptor. */
int err_set(struct err *err, int code, const char *format, ...) PRINTF_LIKE(3, 4);
/* A failure of that kind, with the errno that is nearest to it. */
int err_refuse(struct err *err, enum err_kind kind, const char *format, ...) PRINTF_LIKE(3, 4);
/* "FORMAT: what errno says". */
int err_sys(struct err *err, const char *format, ...) PRINTF_LIKE(2, 3);
/* "FORMAT: the message so far". It keeps the kind. */
int err_wrap(struct err *err, int code, const char *format, ...) PRINTF_LIKE(3, 4);

/* Prints "fumehood: ...\n" to standard error, with control characters escaped. */
void err_log(const char *format, ...) PRINTF_LIKE(1, 2);
