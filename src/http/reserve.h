/* Descriptors that are held for nothing, so that there are some to give up in a shortage. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* A zeroed one is empty. */
struct reserve {
    int fds[8];
    size_t count;
};

/* Takes what it can get, and returns whether it is whole. */
bool reserve_fill(struct reserve *reserve);
/* Closes one, if there is one. */
bool reserve_release(struct reserve *reserve);
void reserve_free(struct reserve *reserve);
