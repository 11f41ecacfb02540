/* An image as it is stored: a header, its tables, and then whole pages. Every later release must
 * load this; docs/snapshot-format.md says what may change. Numbers are little-endian. */
#pragma once

#include "guest/native/raw.h"

#define IMAGE_MAGIC "FUMEIMG\n"
#define IMAGE_VERSION 1
#define IMAGE_TABLES_MAX (32 * MIB)

/* The tables follow in the order of their counts. */
struct image_header {
    char magic[8];
    uint32_t version;
    uint32_t machine;  /* as ELF numbers it */
    uint64_t checksum; /* of all that follows it, up to the end of the notes */
    uint64_t size;     /* of the whole image */
    uint32_t page_size;
    uint32_t region_count;
    uint32_t run_count;
    uint32_t file_count;
    uint32_t paths_len;
    uint32_t notes_len; /* a frame, which src/guest/image.py writes and reads */
    uint64_t entry;     /* of a function that takes a struct image_handover */
    uint64_t thread_pointer;
    uint64_t vdso_checksum;
    uint64_t processor[MACHINE_FEATURE_WORDS];
};

enum {
    IMAGE_FILE = 1 << 0,      /* an unchanged part of a file; otherwise zeros, and its runs */
    IMAGE_STACK = 1 << 1,     /* it grows down */
    IMAGE_ANONYMOUS = 1 << 2, /* its owner may discard pages and expect zeros, or make it grow */
    IMAGE_WIPE_ON_FORK = 1 << 3,
    IMAGE_VDSO = 1 << 4, /* its run is a copy whose functions make system calls */
    IMAGE_VDSO_DATA = 1 << 5,
    IMAGE_C_LIBRARY = 1 << 6, /* the code that calls madvise() and mremap() */
};

/* In the order of their addresses. Each has the next `run_count` of the runs. */
struct image_region {
    uint64_t start, end;
    uint64_t file_offset;
    uint32_t file;
    uint32_t run_count;
    uint32_t protection; /* as for mmap() */
    uint32_t flags;
};

/* Their pages lie one run after another, from the first page boundary past the tables. */
struct image_run {
    uint64_t start, end;
};

/* One that must be as it was. Not all are mapped. */
struct image_file {
    uint64_t size;
    uint64_t inode;
    uint64_t modified_ns, changed_ns;
    uint64_t checksum;
    uint32_t checked_len; /* the checksum is of that many bytes from its start */
    uint32_t path;        /* where that begins among the paths, each of which ends with a NUL */
};

/* What the loader leaves for the image's own code. */
struct image_handover {
    uint64_t scratch_start, scratch_len; /* to be unmapped; it holds this, and the stack */
    uint64_t request_start, request_len; /* a frame */
    uint64_t link;                       /* the descriptor that leads to the engine */
};

_Static_assert(sizeof(struct image_header) == 144 && sizeof(struct image_region) == 40 &&
                   sizeof(struct image_file) == 48,
               "the layout is stored");

/* Against accidents, not against forgery. */
uint64_t image_checksum(const void *data, size_t len);
/* `tables` begins with the header. */
uint64_t image_tables_checksum(const char *tables, size_t len);
size_t image_tables_len(const struct image_header *header);
uint64_t image_round_to_page(uint64_t size);

/* Fills all but the path. Fails unless it is a regular file that can be read. */
int image_describe_file(const char *path, struct image_file *file);
/* -ESTALE if it has changed. */
int image_check_file(const char *path, const struct image_file *file);
