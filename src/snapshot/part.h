/* One file of a snapshot, with its length and checksum. The sum finds damage, and proves nothing
 * about who wrote the file. Every call blocks, and failures are negative errnos. */
#pragma once

#include "base/buf.h"

#define PART_SUM_SIZE 33

/* As a manifest has it. An absent one is zeroed. */
struct snapshot_part {
    uint64_t size;
    char sum[PART_SUM_SIZE]; /* XXH3-128, in lower-case hexadecimal */
};

#define AUTO_PART_WRITER CLEANUP(part_writer_drop) struct part_writer *

struct part_writer;

/* Borrows `fd`. With -1 it only sums. Its failure is sticky: -EFBIG is past `max_bytes`. */
struct part_writer *part_writer_new(int fd, uint64_t max_bytes);
void part_writer_drop(struct part_writer **writer);
int part_add(struct part_writer *writer, struct bytes data);
/* Adds exactly `len` bytes, with zeroes for what the file no longer has. */
int part_add_range(struct part_writer *writer, int fd, uint64_t at, uint64_t len);
int part_finish(struct part_writer *writer, struct snapshot_part *out);

/* Writes all that comes from a blocking socket to an empty file. -EFBIG past `max_bytes`, and
 * -ETIMEDOUT if it takes longer than `patience_ms`. */
int part_receive(int socket, int fd, uint64_t max_bytes, uint64_t patience_ms,
                 struct snapshot_part *out);

void part_sum(char out[PART_SUM_SIZE], struct bytes data);

/* The files that have been found whole, so that one which has not changed is not read again. Any
 * thread may use it. */
struct part_memory;

struct part_memory *part_memory_new(void);
void part_memory_free(struct part_memory *memory);
/* -EBADMSG if the file is not that part. */
int part_verify(struct part_memory *memory, int fd, const struct snapshot_part *part);
