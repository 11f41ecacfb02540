/* The table of keys, as `fumehood policy --keys` and the docs show it. */
#include "policy/keys.h"
#include "policy/policy.h"

static json_t *describe_type(const struct key *key)
{
    static const char *const names[] = {
        [KEY_SIZE] = "size",   [KEY_DURATION] = "time",        [KEY_COUNT] = "count",
        [KEY_CPUS] = "number", [KEY_SWITCH] = "true or false", [KEY_TEXT] = "text",
        [KEY_LIST] = "list",   [KEY_LAYERS] = "list",          [KEY_MAP] = "map",
    };
    if (key->records)
        return json_string(key->records->shape);
    if (key->word)
        return json_sprintf("list or %s", key->word);
    if (key->type == KEY_CHOICE)
        return json_sprintf("%s, %s or %s", key->choices[0], key->choices[1], key->choices[2]);
    return json_string(names[key->type]);
}

static const char *describe_order(const struct key *key)
{
    static const char *const names[] = {
        [ORDER_OWNER] = "no",
        [ORDER_LOWER] = "lower",
        [ORDER_HIGHER] = "stricter",
        [ORDER_FEWER] = "fewer",
        [ORDER_MORE] = "more",
        [ORDER_EMPTY] = "empty",
        [ORDER_HOSTS] = "narrower",
        [ORDER_COMMANDS] = "fewer",
        [ORDER_PRELOAD] = "fewer",
        [ORDER_LEVEL] = "namespaces, for auto",
        [ORDER_PROFILE] = "the tighter of each",
        [ORDER_RECORDS] = "narrower",
    };
    return key->type == KEY_SWITCH && key->order == ORDER_LOWER ? "false" : names[key->order];
}

json_t *policy_describe_keys(void)
{
    json_t *list = json_array();
    for (const struct key *key = policy_keys; key->name; key++)
        json_array_append_new(list, json_pack("{ss so ss? ss? ss? ss ss}", "key", key->name, "type",
                                              describe_type(key), "standard", key->standard,
                                              "strict", key->strict ? key->strict : key->standard,
                                              "coding", key->coding ? key->coding : key->standard,
                                              "remote", describe_order(key), "about", key->about));
    return list;
}
