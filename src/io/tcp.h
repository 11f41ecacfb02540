/* What carrying other programs' TCP connections takes. */
#pragma once

#include "base/err.h"

#include <stdint.h>

/* A socket that listens on 127.0.0.1 alone, and does not block. A `*port` of 0 becomes a free one.
 * ERR_INVALID if the port is taken, or is not ours to have. */
int tcp_listen_on_loopback(uint16_t *port, struct err *err);
/* Small writes leave without waiting for more. */
void tcp_send_at_once(int fd);
/* As fd_close(), but the peer sees a failure, and takes no part of a message for the whole. */
void tcp_reset(int *fd);
