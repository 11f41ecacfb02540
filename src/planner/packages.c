#include "planner/packages.h"

#include <string.h>

static void prepend(struct strlist *env, const char *name, const char *folder)
{
    const char *rest = strlist_get(env, name);
    AUTO_FREE char *list = rest && *rest ? mem_printf("%s:%s", folder, rest) : mem_strdup(folder);
    strlist_set(env, name, list);
}

static void set_default(struct strlist *env, const char *assignment)
{
    AUTO_FREE char *name = mem_copy(assignment, strcspn(assignment, "="));
    if (!strlist_get(env, name))
        strlist_put(env, assignment);
}

void packages_environment(const struct policy *policy, const struct packages_paths *paths,
                          struct strlist *env)
{
    /* The hook puts a copy of our uv in "front", if pip installs the real one. */
    AUTO_FREE char *scripts = mem_printf("%s/front:%s/bin", paths->dir, paths->dir);
    prepend(env, "PATH", scripts);
    prepend(env, "PYTHONPATH", paths->hook_dir);
    strlist_set(env, "FUMEHOOD_PACKAGES", paths->dir);
    strlist_set(env, "FUMEHOOD_PACKAGES_SITE", paths->site_dir);
    strlist_set(env, "FUMEHOOD_PACKAGES_FOR", paths->prefix);
    strlist_set(env, "FUMEHOOD_PACKAGES_PYTHON", paths->python);
    /* In a home that ends with the run, the cache would only count against limits.disk. */
    if (!policy->home)
        set_default(env, "PIP_NO_CACHE_DIR=1");
    set_default(env, "PIP_NO_INPUT=1");
}
