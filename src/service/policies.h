/* The policy of a request. Most requests say the same as the one before, so the answers are kept.
 */
#pragma once

#include "service/config.h"

struct policy_cache;

/* What a request says of its policy. All but `document` and `limits` are for a private server. */
struct stated_policy {
    json_t *document;
    const char *profile;
    const char *file;
    const char *base_dir;
    const char *default_python;
    json_t *limits; /* for this call, over all the rest */
};

struct policy_cache *policies_new(void);
void policies_free(struct policy_cache *cache);
void policies_forget(struct policy_cache *cache);

/* The tenant's policy, tightened by the one stated; if it has none, the one stated. The caller
 * releases it. Refuses as ERR_INVALID, or as ERR_FORBIDDEN what would loosen it. */
int policies_resolve(struct policy_cache *cache, const struct tenant_config *tenant,
                     const struct stated_policy *stated, struct policy **out, struct err *err);
