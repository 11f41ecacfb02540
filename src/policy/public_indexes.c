#include "policy/public_indexes.h"

#include <string.h>

static const struct {
    const char *tool; /* NULL for one that is nobody's default */
    const char *host;
    const char *files;
} indexes[] = {
    {"pip", "pypi.org", "files.pythonhosted.org:443"},
    {NULL, "test.pypi.org", "test-files.pythonhosted.org:443"},
    {"npm", "registry.npmjs.org"},
    {"cargo", "index.crates.io", "static.crates.io:443"},
    {"go", "proxy.golang.org"},
    {"go", "sum.golang.org"},
    {"maven", "repo.maven.apache.org"},
};

bool policy_has_network(const struct policy *policy)
{
    return policy->network.allow.count || policy->network.package_indexes.count ||
           policy->network.allow_package_index;
}

bool policy_has_index(const struct policy *policy, const char *tool)
{
    return strlist_has(&policy->network.package_indexes, tool) ||
           (policy->network.allow_package_index && strcmp(tool, "pip") == 0);
}

static bool is_same_host(const char *one, const char *other)
{
    size_t len = strcspn(one, ":");
    return other && len == strcspn(other, ":") && strncmp(one, other, len) == 0;
}

const char *public_index_files(const char *host)
{
    for (size_t i = 0; i < COUNT_OF(indexes); i++)
        if (is_same_host(host, indexes[i].host))
            return indexes[i].files;
    return NULL;
}

const char *public_index_tool(const char *host)
{
    for (size_t i = 0; i < COUNT_OF(indexes); i++)
        if (is_same_host(host, indexes[i].host) || is_same_host(host, indexes[i].files))
            return indexes[i].tool;
    return NULL;
}
