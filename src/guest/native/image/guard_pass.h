#pragma once

/* guard.h lets an mremap() pass that has this as its sixth argument, which the kernel ignores. It
 * is stored in images, with guest/shim/remap.c. */
#define GUARD_PASS 0x66756d65L
