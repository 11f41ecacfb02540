/* Two libraries remember files by device and inode, which are other numbers in a new sandbox.
 * SQLite would take its database for moved, and refuse to write to it. The dynamic loader could
 * take a new library for one that it has. So their numbers are put right. */
#pragma once

#include "guest/native/descriptors.h"

#define FILE_IDS_MAX 1024

struct file_id {
    uint64_t device, inode;
};

struct file_ids {
    struct {
        struct file_id *id;
        int fd;
    } databases[FILE_IDS_MAX];
    size_t count;
};

/* In the fork that writes the image, or in a mark that finds some files made anew. */
void file_ids_find(struct file_ids *ids, const struct descriptors *descriptors);
/* Once the descriptors are put back. The request is as for moves.h. */
void file_ids_renew(const struct file_ids *ids, const struct frame *request);
