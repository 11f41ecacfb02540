#include "egress/egress.h"
#include "egress/secrets.h"
#include "egress/target.h"

/* curl reads only the lower-case http_proxy; others read only upper case. */
static const char *const proxy_variables[] = {
    "http_proxy",
    "https_proxy",
    "HTTP_PROXY",
    "HTTPS_PROXY",
};

bool egress_wanted(const struct policy *policy)
{
    return policy_has_network(policy);
}

bool egress_any_covers_loopback(const struct policy *policy)
{
    struct ip loopback;
    ip_parse("127.0.0.1", &loopback);
    return strlist_has(&policy->network.allow, "any") &&
           ip_listed(&loopback, &policy->network.allow_private);
}

/* Then clients must send loopback to the proxy too, which leads the run's own ports back to it. */
static bool reaches_host_loopback(const struct policy *policy, const struct strlist *allow)
{
    return target_list_names_loopback(allow) || egress_any_covers_loopback(policy);
}

static void set_default(struct strlist *env, const char *name, const char *value)
{
    if (!strlist_get(env, name))
        strlist_set(env, name, value);
}

void egress_environment(const struct policy *policy, const struct strlist *allow,
                        struct strlist *env)
{
    for (size_t i = 0; i < policy->secret_count; i++) {
        AUTO_FREE char *placeholder = secrets_placeholder(policy->secrets[i].name);
        strlist_set(env, policy->secrets[i].name, placeholder);
    }
    set_default(env, "PIP_DISABLE_PIP_VERSION_CHECK", "1");
    if (!egress_wanted(policy)) {
        set_default(env, "PIP_RETRIES", "0");
        return;
    }
    /* pip retries a refusal too. Its first retry comes at once; the rest would take 8 seconds. */
    set_default(env, "PIP_RETRIES", "1");
    AUTO_FREE char *url = mem_printf("http://127.0.0.1:%d", EGRESS_PORT);
    for (size_t i = 0; i < COUNT_OF(proxy_variables); i++)
        strlist_set(env, proxy_variables[i], url);
    const char *direct = reaches_host_loopback(policy, allow) ? "" : "localhost,127.0.0.1,::1";
    strlist_set(env, "no_proxy", direct);
    strlist_set(env, "NO_PROXY", direct);
    set_default(env, "NODE_USE_ENV_PROXY", "1");
}
