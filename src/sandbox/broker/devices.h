/* What a read-only descriptor, or none, can do to a file: ioctls, locks and watches. */
#pragma once

#include "sandbox/broker/call.h"

struct inotify_instances *inotify_instances_new(void);

long broker_ioctl(struct call *call);
long broker_flock(struct call *call);
long broker_inotify_init(struct call *call);
long broker_inotify_add_watch(struct call *call);
