/* Confines a process of ours that reads what the network sends. */
#pragma once

#include "base/err.h"

/* No capabilities, no files, and only the system calls of `filter`, a part from syscalls.h. */
int helper_walls_raise(unsigned filter, struct err *err);
