/* The init's reports that may be dropped, when the engine is slow to read them. */
#pragma once

#include "sandbox/order.h"

/* As report_send(), if the socket has room for a report of this kind. */
void notice_send(int control, const struct report *report, const int *fds, size_t count);
