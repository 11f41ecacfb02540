#include "run/record.h"

void run_record_begin(const struct pool_setup *setup, struct audit_request request,
                      void (*begun)(void *context, struct audit_ticket *ticket,
                                    const struct err *err),
                      void *context)
{
    if (!request.policy_hash)
        request.policy_hash = setup->policy->hash;
    audit_begin(setup->audit, &request, begun, context);
}

void run_record_note(const struct pool_setup *setup, struct audit_request request,
                     const struct audit_outcome *outcome)
{
    request.policy_hash = setup->policy->hash;
    audit_note(setup->audit, &request, outcome);
}
