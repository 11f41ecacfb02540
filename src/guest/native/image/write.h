/* Writes the image of the calling process, which is a fork with one thread. */
#pragma once

#include "guest/native/image/format.h"

#define IMAGE_VDSO_CALLS_MAX 8

/* Where the vDSO has each of machine_vdso_calls, or 0. */
struct image_vdso {
    uintptr_t start;
    size_t len;
    uintptr_t calls[IMAGE_VDSO_CALLS_MAX];
};

struct image_order {
    int fd;
    /* `own` is the folder of our own files, which the image is to hold whole. Each `need` is a file
     * that must not change, and `notes` is stored as it is. */
    const struct frame *details;
    uint64_t image_inode; /* of the image that this process came from, or 0 */
    const struct image_vdso *vdso;
    void (*entry)(const struct image_handover *handover);
};

/* It takes the loader's lock, so it comes before threads are stopped. */
void image_find_vdso(struct image_vdso *vdso);
int image_write(const struct image_order *order, struct err *err);
