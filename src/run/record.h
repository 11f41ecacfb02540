/* Begins a record in a setup's audit log; audit_finish() ends it. The callback is called once, and
 * may be called within the call. What is passed in is borrowed until then. */
#pragma once

#include "pool/setup.h"

/* Without a policy_hash, `request` gets the setup's. With no ticket, `err` says why, and the
 * request must not go on.
 */
void run_record_begin(const struct pool_setup *setup, struct audit_request request,
                      void (*begun)(void *context, struct audit_ticket *ticket,
                                    const struct err *err),
                      void *context);
/* As audit_note(). */
void run_record_note(const struct pool_setup *setup, struct audit_request request,
                     const struct audit_outcome *outcome);
