/* The init's side of sandbox/errand.h. */
#pragma once

#include "sandbox/broker/broker.h"
#include "sandbox/order.h"

/* Answers a REPORT_OPEN_PTY or a REPORT_CONNECT on `socket`. `broker` may be NULL. */
void init_errands_answer(const struct plan *plan, struct broker *broker,
                         const struct report *errand, int socket);
