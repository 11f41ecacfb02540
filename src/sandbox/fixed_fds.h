/* Where a process that the engine starts finds its descriptors: high, so that a program's first
 * open() gives 3 as it would anywhere else. */
#pragma once

enum {
    TEMPLATE_FD = 62, /* requests to fork */
    CHANNEL_FD = 63,  /* frames to and from the engine */
};
