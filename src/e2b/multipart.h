/* Reads multipart/form-data (RFC 7578) as it comes, in constant memory. No I/O. Errors are
 * ERR_INVALID. */
#pragma once

#include "base/buf.h"
#include "base/err.h"

#include <sys/types.h>

#define MULTIPART_BOUNDARY_MAX 70
/* It never needs more input than this to go on. */
#define MULTIPART_HEAD_MAX (16 * KIB)

struct multipart {
    enum { MULTIPART_START, MULTIPART_PREAMBLE, MULTIPART_HEAD, MULTIPART_BODY, MULTIPART_DONE } at;
    char delimiter[sizeof "\r\n--" + MULTIPART_BOUNDARY_MAX];
};

struct multipart_item {
    enum { PART_NOTHING, PART_BEGIN, PART_DATA, PART_END } kind;
    struct bytes data; /* borrowed from the input */
    char *name;        /* of PART_BEGIN, for the caller to free; NULL if it has none, */
    char *filename;    /* and likewise */
};

int multipart_begin(struct multipart *reader, const char *content_type, struct err *err);
/* Takes one step, and returns the bytes used: 0 if it needs more. */
ssize_t multipart_next(struct multipart *reader, struct bytes input, struct multipart_item *item,
                       struct err *err);
