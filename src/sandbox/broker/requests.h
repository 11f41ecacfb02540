/* What the preloaded library asks of the broker. Any program of the run can ask the same. */
#pragma once

#include <sys/ioctl.h>

/* An ioctl on an O_PATH descriptor of something in /proc. It returns a new descriptor that reads
 * it. The argument may have O_CLOEXEC. */
#define BROKER_READ_PROC _IO(0xfb, 1)
