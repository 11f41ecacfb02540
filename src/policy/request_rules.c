#include "policy/request_rules.h"

#include "base/text.h"
#include "http/parse.h"
#include "http/url_path.h"
#include "policy/hosts.h"

#include <ctype.h>
#include <stddef.h>
#include <string.h>

#define AT(field) offsetof(struct request_rule, field)

enum { RULES_MAX = 256 };

static char *method_name(const char *text, const char *base_dir, struct err *err)
{
    (void)base_dir;
    AUTO_FREE char *name = mem_strdup(text);
    char *at = name;
    for (; http_is_token_char(*at) && *at != '*'; at++)
        *at = (char)toupper((unsigned char)*at);
    if (at > name && !*at)
        return mem_take(&name);
    err_set(err, -EINVAL, "'%.100s' is not a method, such as GET; for all, leave methods out",
            text);
    return NULL;
}

static char *path_pattern(const char *text, const char *base_dir, struct err *err)
{
    (void)base_dir;
    AUTO_FREE char *normal = strchr(text, '?') ? NULL : url_path_normal(bytes_of(text));
    AUTO_FREE char *loose = normal ? url_path_loosest(normal) : NULL;
    if (loose && !strstr(normal, "**"))
        return mem_take(&normal);
    err_set(err, -EINVAL, "'%.100s' is not a path such as /v1/models or /v1/*, with no query%s",
            text, loose ? "; one * at the end stands for any depth" : "");
    return NULL;
}

static const struct record_field fields[] = {
    {"host", AT(host), host_pattern, .single = true},
    {"methods", AT(methods), method_name},
    {"paths", AT(paths), path_pattern},
    {0},
};

static void clear(struct policy *policy)
{
    for (size_t i = 0; i < policy->network.rule_count; i++)
        record_free(fields, &policy->network.rules[i]);
    free(mem_take(&policy->network.rules));
    policy->network.rule_count = 0;
}

static void unshare(struct policy *policy)
{
    size_t size = policy->network.rule_count * sizeof *policy->network.rules;
    if (!policy->network.rule_count)
        return;
    policy->network.rules = memcpy(mem_alloc(size), policy->network.rules, size);
    for (size_t i = 0; i < policy->network.rule_count; i++)
        record_unshare(fields, &policy->network.rules[i]);
}

static int add_one(struct policy *policy, const json_t *map, const char *base_dir, struct err *err)
{
    size_t count = policy->network.rule_count;
    if (count == RULES_MAX)
        return err_set(err, -EINVAL, "a policy has at most %d rules", RULES_MAX);
    struct request_rule *rule = mem_resize(policy->network.rules, count + 1, sizeof *rule);
    policy->network.rules = rule;
    rule += policy->network.rule_count++;
    *rule = (struct request_rule){0};
    if (record_read(fields, map, base_dir, rule, err) < 0)
        return err_wrap(err, -EINVAL, "rule %zu", count + 1);
    return rule->host ? 0 : err_set(err, -EINVAL, "rule %zu names no host", count + 1);
}

static int add(struct policy *policy, const json_t *value, const char *base_dir, struct err *err)
{
    if (!json_is_array(value) && !json_is_null(value))
        return err_set(err, -EINVAL,
                       "expected a list, such as [{host: HOST, methods: [GET], paths: [/v1/*]}]");
    for (size_t i = 0; i < json_array_size(value); i++)
        if (add_one(policy, json_array_get(value, i), base_dir, err) < 0)
            return -EINVAL;
    return 0;
}

static json_t *get(const struct policy *policy)
{
    json_t *all = json_array();
    for (size_t i = 0; i < policy->network.rule_count; i++)
        json_array_append_new(all, record_write(fields, &policy->network.rules[i]));
    return all;
}

/* In a rule, a host with no port is that host on every port. */
static bool covers_host(const char *wide, const char *narrow)
{
    AUTO_FREE char *outer = host_without_port(wide), *inner = host_without_port(narrow);
    const char *port = wide + strlen(outer);
    return host_covers(outer, inner) && (!*port || strcmp(port, narrow + strlen(inner)) == 0);
}

/* Whatever their ports, which errs towards refusing. */
static bool hosts_overlap(const char *one, const char *other)
{
    AUTO_FREE char *first = host_without_port(one), *second = host_without_port(other);
    return host_covers(first, second) || host_covers(second, first);
}

static bool covers_path(const char *wide, const char *narrow)
{
    size_t stem = strcspn(wide, "*");
    return strcmp(wide, narrow) == 0 ||
           (strcmp(wide + stem, "*") == 0 && strncmp(wide, narrow, stem) == 0);
}

/* An empty list is everything. */
static bool covers_all(const struct strlist *wide, const struct strlist *narrow,
                       bool (*covers)(const char *, const char *))
{
    size_t covered = 0;
    for (size_t i = 0; i < narrow->count; i++) {
        size_t at = 0;
        while (at < wide->count && !covers(wide->items[at], narrow->items[i]))
            at++;
        covered += at < wide->count;
    }
    return !wide->count || (narrow->count && covered == narrow->count);
}

/* A host's rules add up, so a new one narrows only a host that had none. */
static bool is_within(const struct policy *base, const struct request_rule *asked)
{
    bool had_rules = false;
    for (size_t i = 0; i < base->network.rule_count; i++) {
        const struct request_rule *had = &base->network.rules[i];
        if (covers_host(had->host, asked->host) &&
            covers_all(&had->methods, &asked->methods, text_same) &&
            covers_all(&had->paths, &asked->paths, covers_path))
            return true;
        had_rules |= hosts_overlap(had->host, asked->host);
    }
    return !had_rules;
}

static bool has_rule_for(const struct policy *policy, const char *host)
{
    for (size_t i = 0; i < policy->network.rule_count; i++)
        if (covers_host(policy->network.rules[i].host, host))
            return true;
    return false;
}

static int tighten(const struct policy *base, struct policy *asked, struct err *err)
{
    for (size_t i = 0; i < base->network.rule_count; i++)
        if (!has_rule_for(asked, base->network.rules[i].host))
            return err_set(err, -EPERM, "leaving '%.100s' with no rule",
                           base->network.rules[i].host);
    for (size_t i = 0; i < asked->network.rule_count; i++)
        if (!is_within(base, &asked->network.rules[i]))
            return err_set(err, -EPERM, "this rule for '%.100s'", asked->network.rules[i].host);
    return 0;
}

const struct record_type request_rules_type = {"list", clear, unshare, add, get, NULL, tighten};
