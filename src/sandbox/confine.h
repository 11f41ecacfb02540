/* The way into a sandbox. A cold run takes it before exec, and a template's fork before it returns
 * to its interpreter. */
#pragma once

#include "sandbox/order.h"

/* Returns only once the calling process is wholly confined, with nothing open but its standard
 * streams and CHANNEL_FD. Otherwise it tells the init which step failed, and exits. `filters` are
 * the parts of syscalls.h that it has not inherited. */
void confine(struct order *order, unsigned filters);

/* Moves each of `fds` to the number in `places`; any numbers may be in use. */
int confine_place_fds(const int *fds, const int *places, size_t count, struct err *err);
/* For a template, before it starts: room for the stack, and the size of each thread's, are settled
 * when a program is executed, which its forks never are. */
int confine_size_stack(const struct limits *limits, struct err *err);
