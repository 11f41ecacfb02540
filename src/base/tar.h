/* Tar archives as streams, with no I/O. The reader takes the ustar, pax and GNU formats in pieces
 * of any size, which may be hostile. The writer makes GNU's, whose names may be any bytes. */
#pragma once

#include "base/buf.h"
#include "base/err.h"

#include <sys/types.h>

struct tar_entry {
    const char *path;   /* as the archive has it: it may lead anywhere */
    const char *target; /* of a link */
    mode_t mode;        /* with S_IFREG, S_IFDIR or S_IFLNK */
    uint64_t size;      /* of a file */
    int64_t modified_s; /* the reader leaves it 0 */
};

/* A failure ends the reading. `end` follows every entry, after its content. */
struct tar_hooks {
    int (*begin)(void *context, const struct tar_entry *entry, struct err *err);
    int (*content)(void *context, struct bytes data, struct err *err);
    int (*end)(void *context, struct err *err);
    void *context;
};

struct tar_reader;

struct tar_reader *tar_reader_new(struct tar_hooks hooks);
void tar_reader_free(struct tar_reader *reader);
/* Any other kind of entry is ERR_INVALID, as is what is not an archive. */
int tar_read(struct tar_reader *reader, struct bytes data, struct err *err);
/* Has it seen the archive's end? */
bool tar_is_complete(const struct tar_reader *reader);

/* The most that a header takes, with a path and a target of PATH_MAX. */
#define TAR_HEADER_MAX (12 * KIB)

void tar_add_header(struct buf *out, const struct tar_entry *entry);
/* After content of that size. */
void tar_add_padding(struct buf *out, uint64_t size);
void tar_add_end(struct buf *out);
