#include "planner/indexes/indexes.h"

#include "base/asset.h"
#include "planner/indexes/tools.h"
#include "planner/view.h"

#include <string.h>

static const struct {
    const char *name;
    void (*find)(struct survey *survey);
} tools[] = {
    {"pip", pip_find},     {"uv", uv_find}, {"npm", npm_find},
    {"cargo", cargo_find}, {"go", go_find}, {"maven", maven_find},
};

void indexes_find(const struct indexes_order *order, struct indexes *out)
{
    const struct policy *policy = order->policy;
    const struct strlist *wanted = &policy->network.package_indexes;
    for (size_t i = 0; i < COUNT_OF(tools); i++) {
        bool named = strlist_has(wanted, tools[i].name);
        struct survey survey = {order, out, tools[i].name, .with_credentials = named};
        /* uv stands in for pip, and has pip's index where it has none of its own. */
        if (tools[i].find == uv_find && !named)
            survey.with_credentials = survey.without_default = strlist_has(wanted, "pip");
        if (survey.with_credentials || policy_has_index(policy, tools[i].name))
            tools[i].find(&survey);
        strlist_free(&survey.paths);
        strlist_free(&survey.texts);
    }
}

void indexes_free(struct indexes *indexes)
{
    strlist_free(&indexes->hosts);
    strlist_free(&indexes->variables);
    strlist_free(&indexes->files);
    strlist_free(&indexes->authorities);
    strlist_free(&indexes->secret_files);
    secrets_free(&indexes->secrets);
}

static char *name_of(const char *assignment)
{
    return mem_copy(assignment, strcspn(assignment, "="));
}

static const char *value_of(const char *assignment)
{
    return strchr(assignment, '=') + 1;
}

void indexes_list_authorities(const struct indexes *indexes, struct strlist *paths)
{
    for (size_t i = 0; i < indexes->authorities.count; i++)
        strlist_add_unique(paths, value_of(indexes->authorities.items[i]));
}

void indexes_add_files(const struct indexes *indexes, struct plan *zone)
{
    for (size_t i = 0; i < indexes->files.count; i++) {
        AUTO_FREE char *name = name_of(indexes->files.items[i]);
        plan_add_data(zone, GRANT_FILE, name, bytes_of(value_of(indexes->files.items[i])));
    }
    if (strlist_get(&indexes->files, CARGO_SOURCES) && !zone->settings.allowlist)
        plan_add_data(zone, GRANT_FILE, VIEW_BIN "/cargo", asset_find("planner/assets/cargo.sh"));
}

void indexes_environment(const struct indexes *indexes, const char *own_dir,
                         const char *all_authorities, struct strlist *env)
{
    for (size_t i = 0; i < indexes->variables.count; i++)
        strlist_put(env, indexes->variables.items[i]);
    for (size_t i = 0; i < indexes->authorities.count; i++) {
        const char *entry = indexes->authorities.items[i];
        AUTO_FREE char *name = name_of(entry);
        strlist_set(env, name, all_authorities ? all_authorities : value_of(entry));
    }
    /* As the lowest of each tool's files, so that a project's own settings still come first. */
    if (strlist_get(&indexes->files, NPM_SETTINGS))
        strlist_push(env, mem_printf("NPM_CONFIG_GLOBALCONFIG=%s/" NPM_SETTINGS, own_dir));
    if (strlist_get(&indexes->files, MAVEN_SETTINGS)) {
        const char *others = strlist_get(env, "MAVEN_OPTS");
        AUTO_FREE char *options =
            mem_printf("%s -Dmaven.conf=%s/" MAVEN_FOLDER, others ? others : "", own_dir);
        strlist_set(env, "MAVEN_OPTS", options);
    }
}
