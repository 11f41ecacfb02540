#include "policy/public_indexes.h"

#include "base/mem.h"

#include <stdbool.h>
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
