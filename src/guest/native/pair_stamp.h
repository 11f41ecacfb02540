/* No call that a sandbox may make names a socket's peer. So both ends of a socketpair() are stamped
 * as they are made, with the low half of the first one's SO_COOKIE. */
#pragma once

#include <stdint.h>
#include <sys/socket.h>

/* The option that holds it, which means nothing to a Unix socket. */
#define PAIR_STAMP SO_MAX_PACING_RATE
#define PAIR_UNSTAMPED UINT32_MAX
