/* The sinks that can't be read back. Failures are negative errnos: -ETIMEDOUT if the reader takes
 * nothing for `patience_ms`, which is above 0. */
#pragma once

#include "base/buf.h"

#define STREAM_PATIENCE_MS 5000

/* Fails if standard output is closed, or nobody reads it any more. */
int stream_check_stdout(void);
/* `torn` says that an earlier line was cut short, and is kept up to date. */
int stream_write_stdout(struct bytes line, bool *torn, unsigned patience_ms);

/* Connects `*socket_fd`, unless it still is connected. */
int stream_check_syslog(int *socket_fd, unsigned patience_ms);
int stream_write_syslog(int *socket_fd, struct bytes line, unsigned patience_ms);
