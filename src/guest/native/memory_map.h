/* The process's own mappings. Nothing here takes a lock. */
#pragma once

#include "guest/native/raw.h"

struct mapping {
    uintptr_t start, end;
    int protection;
    bool is_shared;
    uint64_t offset;
    uint64_t inode;   /* 0 if no file is behind it */
    const char *name; /* a path, something like "[stack]", or empty */

    /* Only with details. */
    bool has_own_pages; /* that no file has */
    bool has_swapped_pages;
    bool grows_down;
    bool is_wiped_on_fork;
    bool is_scratch; /* a raw_scratch_buf() */
};

/* In the order of their addresses. Details cost a walk of the page tables. */
int memory_map_each(bool with_details, void (*take)(void *context, const struct mapping *mapping),
                    void *context);
/* The pages of a readable one, with details, that hold anything but zeros. */
void memory_map_each_page(const struct mapping *mapping,
                          void (*take)(void *context, uintptr_t page), void *context);
/* Does its name still lead to the file that it maps? */
bool memory_map_has_path(const struct mapping *mapping);
bool memory_map_is_vdso(const struct mapping *mapping);
bool memory_map_is_vdso_data(const struct mapping *mapping);
/* False for the page that the kernel has at one place in every process. */
bool memory_map_is_ours(const struct mapping *mapping);
