#include "e2b/terms.h"

#include "e2b/wire.h"
#include "egress/egress.h"
#include "http/parse.h"

#include <inttypes.h>
#include <string.h>

#define NAME_MAX_BYTES 256
#define CENTURY_S (100 * 366 * 24 * (uint64_t)3600)
#define NETWORK_MAX (16 * KIB)
#define ALL_TRAFFIC "0.0.0.0/0"

static const struct {
    const char *section; /* NULL for the request itself */
    const char *key;
    const char *instead;
} not_offered[] = {
    {NULL, "volumeMounts", "volumes; a template can grant host folders"},
    {NULL, "mcp", "an MCP gateway"},
    {NULL, "iam", "workload identities"},
    {"network", "rules", "a request's own rules for the network; a template can have secrets"},
    {"network", "egressProxy", "a request's own proxy; a template can set network.proxy"},
    {"network", "dnsServers", "a request's own name servers"},
    {"network", "httpsPorts", "ports that speak TLS inside the sandbox"},
};

static int check_offered(const json_t *request, struct err *err)
{
    for (size_t i = 0; i < COUNT_OF(not_offered); i++) {
        const char *section = not_offered[i].section;
        const json_t *value =
            e2b_member(section ? e2b_member(request, section) : request, not_offered[i].key);
        bool is_container = json_is_array(value) || json_is_object(value);
        if (is_container ? json_array_size(value) || json_object_size(value) : value != NULL)
            return err_refuse(err, ERR_INVALID, "%s: fumehood does not offer %s",
                              not_offered[i].key, not_offered[i].instead);
    }
    return 0;
}

int e2b_read_name(const json_t *object, const char *key, char **out, struct err *err)
{
    const char *text = NULL;
    int rc = e2b_read_text(object, key, &text, err);
    for (size_t i = 0; text && text[i]; i++)
        if (i == NAME_MAX_BYTES || http_is_control(text[i]))
            return err_refuse(err, ERR_INVALID, "%s must be one line of up to %d bytes", key,
                              NAME_MAX_BYTES);
    *out = mem_strdup(text);
    return rc;
}

int e2b_read_timeout(const json_t *request, uint64_t *seconds, struct err *err)
{
    *seconds = E2B_DEFAULT_TIMEOUT_S;
    return e2b_read_number(request, "timeout", CENTURY_S, seconds, err);
}

int e2b_read_retention(const json_t *request, uint64_t *seconds, struct err *err)
{
    *seconds = 0;
    return e2b_read_number(request, "pausedRetentionSeconds", CENTURY_S, seconds, err);
}

int e2b_check_whole(const json_t *request, const char *key, struct err *err)
{
    bool keeps_memory = true;
    int rc = e2b_read_switch(request, key, &keeps_memory, err);
    return keeps_memory ? rc
                        : err_refuse(err, ERR_INVALID,
                                     "fumehood does not offer keeping a sandbox's files without "
                                     "its variables");
}

static int read_life(const json_t *request, struct e2b_order *order, struct err *err)
{
    struct e2b_terms *terms = &order->terms;
    if (e2b_read_timeout(request, &order->timeout_s, err) < 0 ||
        e2b_read_retention(request, &terms->retention_s, err) < 0 ||
        e2b_read_switch(request, "autoPause", &terms->auto_pause, err) < 0 ||
        e2b_read_switch(e2b_member(request, "autoResume"), "enabled", &terms->auto_resume, err) < 0)
        return -EINVAL;
    return e2b_check_whole(request, "autoPauseMemory", err);
}

static int read_size(const json_t *request, struct e2b_order *order, struct err *err)
{
    uint64_t cpus = 0, mib = 0;
    if (e2b_read_number(request, "cpuCount", UINT16_MAX, &cpus, err) < 0 ||
        e2b_read_number(request, "memoryMB", UINT32_MAX, &mib, err) < 0)
        return -EINVAL;
    if (cpus)
        json_object_set_new(order->policy, "limits.cpus", json_sprintf("%" PRIu64, cpus));
    if (mib)
        json_object_set_new(order->policy, "limits.memory", json_sprintf("%" PRIu64 "MiB", mib));
    return 0;
}

static void allow_only(const struct strlist *hosts, json_t *policy)
{
    json_t *list = json_array();
    for (size_t i = 0; i < hosts->count; i++)
        json_array_append_new(list, json_string(hosts->items[i]));
    json_object_set_new(policy, "network.allow", list);
    json_object_set_new(policy, "network.package_indexes", json_array());
    json_object_set_new(policy, "network.allow_package_index", json_false());
}

/* Our network is a list of what is allowed, so nothing less than everything can be denied. */
static int read_hosts(const json_t *network, bool online, struct e2b_order *order, struct err *err)
{
    AUTO_STRLIST allowed = {0};
    AUTO_STRLIST denied = {0};
    if (e2b_read_list(network, "allowOut", &allowed, err) < 0 ||
        e2b_read_list(network, "denyOut", &denied, err) < 0)
        return -EINVAL;
    if (denied.count && !strlist_has(&denied, ALL_TRAFFIC))
        return err_refuse(err, ERR_INVALID,
                          "denyOut: fumehood does not offer a list of what is denied; deny "
                          "all traffic, and name the hosts that you need in allowOut");
    if (!strlist_has(&allowed, ALL_TRAFFIC) && (!online || denied.count || allowed.count))
        allow_only(&allowed, order->policy);
    order->terms.offline = !allowed.count && (!online || denied.count);
    return 0;
}

static int read_network(const json_t *request, struct e2b_order *order, struct err *err)
{
    static const char *const shown[] = {"allowOut", "denyOut", "allowPublicTraffic",
                                        "maskRequestHost"};
    const json_t *network = e2b_member(request, "network");
    bool online = true, is_public = true;
    if (network && !json_is_object(network))
        return err_refuse(err, ERR_INVALID, "network must be an object");
    if (e2b_read_switch(request, "allow_internet_access", &online, err) < 0 ||
        e2b_read_switch(network, "allowPublicTraffic", &is_public, err) < 0 ||
        e2b_read_name(network, "maskRequestHost", &order->terms.port_host, err) < 0)
        return -EINVAL;
    order->terms.private_ports = !is_public;
    order->terms.network = network ? json_object() : NULL;
    for (size_t i = 0; i < COUNT_OF(shown); i++)
        if (e2b_member(network, shown[i]))
            json_object_set(order->terms.network, shown[i], json_object_get(network, shown[i]));
    AUTO_BUF text = buf_with_max(NETWORK_MAX);
    if (network && codec_add_json(&text, order->terms.network) < 0)
        return err_refuse(err, ERR_INVALID, "network is larger than 16KiB");
    return read_hosts(network, online, order, err);
}

int e2b_order_read(const json_t *request, struct e2b_order *order, struct err *err)
{
    *order = (struct e2b_order){.metadata = (json_t *)e2b_member(request, "metadata"),
                                .policy = json_object()};
    if (check_offered(request, err) < 0 ||
        e2b_read_name(request, "templateID", &order->terms.template, err) < 0 ||
        e2b_read_variables(request, "envVars", &order->env, err) < 0 ||
        read_life(request, order, err) < 0 || read_size(request, order, err) < 0 ||
        read_network(request, order, err) < 0)
        return -EINVAL;
    return order->terms.template ? 0 : err_refuse(err, ERR_INVALID, "templateID is missing");
}

void e2b_order_free(struct e2b_order *order)
{
    e2b_terms_free(&order->terms);
    strlist_free(&order->env);
    json_decref(order->policy);
}

int e2b_order_policy(const struct e2b_order *order, struct policy *template, struct policy **out,
                     struct err *err)
{
    AUTO_POLICY policy = json_object_size(order->policy) ? NULL : policy_hold(template);
    int rc = policy ? 0 : policy_tighten(template, order->policy, &policy, err);
    if (rc < 0) {
        err->kind = rc == -EPERM ? ERR_FORBIDDEN : ERR_INVALID;
        return rc;
    }
    if (order->terms.offline && egress_wanted(policy))
        return err_refuse(err, ERR_FORBIDDEN, "this template can't be had without its network");
    *out = mem_take(&policy);
    return 0;
}

struct e2b_terms e2b_terms_copy(const struct e2b_terms *terms)
{
    struct e2b_terms copy = *terms;
    copy.template = mem_strdup(terms->template);
    copy.port_host = mem_strdup(terms->port_host);
    copy.network = json_deep_copy(terms->network);
    return copy;
}

void e2b_terms_free(struct e2b_terms *terms)
{
    free(terms->template);
    free(terms->port_host);
    json_decref(terms->network);
}
