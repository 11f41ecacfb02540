/* The listeners of --publish, on our own loopback. */
#pragma once

#include "base/err.h"
#include "base/strlist.h"

#include <stdint.h>

#define PUBLISHED_MAX 64
/* When the run has ended, its connections are kept until none has moved for this long. */
#define PUBLISHED_QUIET_MS 1000

struct published_port {
    int listener;  /* it does not block */
    uint16_t port; /* inside */
};

struct published {
    struct published_port ports[PUBLISHED_MAX];
    size_t count;
};

#define AUTO_PUBLISHED CLEANUP(published_close) struct published

/* Each of `flags` is [HOST_PORT:]PORT. For a HOST_PORT of 0, it says which it picked. */
int published_open(const struct strlist *flags, struct published *out, struct err *err);
void published_close(struct published *published);
