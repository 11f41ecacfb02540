/* A file's mode, owner, times, extended attributes and length, which Landlock does not guard. */
#pragma once

#include "sandbox/broker/call.h"

/* Those that take a file get the one that they act on. */
long broker_chmod(struct call *call, int file);
long broker_chown(struct call *call, int file);
long broker_utime(struct call *call, int file);
long broker_utimes(struct call *call, int file);
long broker_utimensat(struct call *call, int file);
long broker_setxattr(struct call *call, int file);
long broker_removexattr(struct call *call, int file);
long broker_truncate(struct call *call, int file);
long broker_getxattr(struct call *call);
long broker_open_truncating(struct call *call);
