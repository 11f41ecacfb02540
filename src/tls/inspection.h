/* The proxy's connections to hosts that have a secret or a rule: ends the run's TLS, verifies the
 * server's, and moves the plain text through an egress/conversation. */
#pragma once

#include "egress/inspector.h"

extern const struct inspector_kind inspection_kind;
