/* The policy of a request. Most requests say the same as the one before, so the answers are kept.
 */
#pragma once

#include "server/body.h"
#include "service/tenants.h"

/* On a private server, the policy stated; otherwise the tenant's, tightened by it. The caller
 * releases it. -EINVAL, or -EPERM for what would loosen it. */
int policies_resolve(struct tenant *tenant, const struct stated_policy *stated, struct policy **out,
                     struct err *err);
void policies_forget(struct server *server);
