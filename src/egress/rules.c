#include "egress/rules.h"

#include "http/url_path.h"

#include <string.h>

enum { DESCRIPTION_MAX = 400 };

/* Frameworks act on these in place of the request line. */
static const char *const overriding_fields[] = {
    "X-HTTP-Method-Override",
    "X-HTTP-Method",
    "X-Method-Override",
    "X-Original-Method",
    "X-Original-URL",
    "X-Original-URI",
    "X-Rewrite-URL",
    "X-Forwarded-Method",
    "X-Forwarded-URI",
    "X-Forwarded-Prefix",
    "X-Script-Name",
    "Script-Name",
    "Path-Info",
};

static bool is_for(const struct request_rule *rule, const struct target *target)
{
    return target_match_any_port(target, rule->host);
}

bool rules_apply_to(const struct rules *rules, const struct target *target)
{
    for (size_t i = 0; i < rules->count; i++)
        if (is_for(&rules->items[i], target))
            return true;
    return false;
}

bool rules_is_overridden(const struct http_request *request)
{
    struct http_field field;
    for (struct bytes rest = request->lines.fields, line; http_next_line(&rest, &line);)
        if (http_split_field(line, &field) &&
            http_is_field_among(field.name, overriding_fields, COUNT_OF(overriding_fields)))
            return true;
    return false;
}

static bool allows_method(const struct request_rule *rule, struct bytes method)
{
    for (size_t i = 0; i < rule->methods.count; i++)
        if (bytes_equal(method, rule->methods.items[i]))
            return true;
    return !rule->methods.count;
}

/* We can't know how the server reads a path, so both ways of reading it must fit. */
static bool allows_path(const struct request_rule *rule, const char *normal, const char *loosest)
{
    for (size_t i = 0; i < rule->paths.count; i++) {
        if (!url_path_matches(rule->paths.items[i], normal))
            continue;
        AUTO_FREE char *pattern = url_path_loosest(rule->paths.items[i]);
        if (pattern && url_path_matches(pattern, loosest))
            return true;
    }
    return false;
}

bool rules_allow(const struct rules *rules, const struct target *target,
                 const struct http_request *request, struct bytes path, char **normal)
{
    if (!rules_apply_to(rules, target))
        return true;
    if (rules_is_overridden(request))
        return false;
    AUTO_FREE char *judged = url_path_normal(path);
    AUTO_FREE char *loosest = judged ? url_path_loosest(judged) : NULL;
    bool fits = false;
    for (size_t i = 0; i < rules->count; i++) {
        const struct request_rule *rule = &rules->items[i];
        if (!is_for(rule, target) || !allows_method(rule, request->method))
            continue;
        if (!rule->paths.count)
            return true;
        fits = fits || (loosest && allows_path(rule, judged, loosest));
    }
    if (fits)
        *normal = mem_take(&judged);
    return fits;
}

char *rules_describe(const struct rules *rules, const struct target *target)
{
    AUTO_STRLIST parts = {0};
    for (size_t i = 0; i < rules->count; i++) {
        const struct request_rule *rule = &rules->items[i];
        if (!is_for(rule, target))
            continue;
        AUTO_FREE char *methods = strlist_join(&rule->methods, " or ");
        AUTO_FREE char *paths = strlist_join(&rule->paths, " or ");
        strlist_push(&parts, mem_printf("%s on %s", *methods ? methods : "any method",
                                        *paths ? paths : "any path"));
    }
    AUTO_FREE char *all = strlist_join(&parts, "; ");
    return mem_printf("%.*s%s", DESCRIPTION_MAX, all, strlen(all) > DESCRIPTION_MAX ? "..." : "");
}

void rules_write(const struct rules *rules, struct buf *frame)
{
    for (size_t i = 0; i < rules->count; i++) {
        frame_add_text(frame, "rule", rules->items[i].host);
        frame_add_each(frame, "rule_method", &rules->items[i].methods);
        frame_add_each(frame, "rule_path", &rules->items[i].paths);
    }
}

void rules_read(const struct frame *frame, struct rules *out)
{
    struct request_rule *rule = NULL;
    for (struct bytes pairs = frame->pairs, key, value; frame_next(&pairs, &key, &value);) {
        if (bytes_equal(key, "rule")) {
            out->items = mem_resize(out->items, out->count + 1, sizeof *out->items);
            rule = &out->items[out->count++];
            *rule = (struct request_rule){mem_copy(value.data, value.len)};
        } else if (rule && bytes_equal(key, "rule_method")) {
            strlist_push(&rule->methods, mem_copy(value.data, value.len));
        } else if (rule && bytes_equal(key, "rule_path")) {
            strlist_push(&rule->paths, mem_copy(value.data, value.len));
        }
    }
}
