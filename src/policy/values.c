#include "policy/values.h"

#include "base/text.h"
#include "policy/amounts.h"
#include "policy/hosts.h"
#include "policy/spelling.h"

#include <string.h>

#define ITEMS_MAX 1024
#define ITEM_LEN_MAX 4096

uint64_t key_number(const struct key *key, const struct policy *policy)
{
    const void *field = key_field(key, policy);
    if (key->type == KEY_SWITCH)
        return *(const bool *)field;
    return key->choices ? *(const unsigned *)field : *(const uint64_t *)field;
}

void key_set_number(const struct key *key, struct policy *policy, uint64_t number)
{
    void *field = key_field(key, policy);
    if (key->type == KEY_SWITCH)
        *(bool *)field = number;
    else if (key->choices)
        *(unsigned *)field = (unsigned)number;
    else
        *(uint64_t *)field = number;
}

static char *text_of(const json_t *value, struct err *err)
{
    AUTO_FREE char *text = policy_scalar_text(value);
    if (json_is_null(value))
        err_set(err, -EINVAL, "a value is missing; ~ and null need quotes to be text");
    else if (json_is_string(value) && !text)
        err_set(err, -EINVAL, "text may not hold a NUL");
    else if (!text)
        err_set(err, -EINVAL, "expected one value, not a %s",
                json_is_array(value) ? "list" : "map");
    return mem_take(&text);
}

static int parse_limit(const struct key *key, const char *text, uint64_t *number, struct err *err)
{
    static int (*const parsers[])(const char *, uint64_t *, struct err *) = {
        [KEY_SIZE] = policy_parse_size,
        [KEY_DURATION] = policy_parse_duration,
        [KEY_COUNT] = policy_parse_count,
        [KEY_CPUS] = policy_parse_cpus,
    };
    *number = UNLIMITED;
    if (spelling_same(text, "unlimited"))
        return 0;
    if (text[0] != '-' && parsers[key->type](text, number, err) < 0)
        return -EINVAL;
    if (text[0] == '-' || *number == 0)
        return err_set(err, -EINVAL, "'%.100s' is not above zero; no limit is spelled unlimited",
                       text);
    return 0;
}

static int parse_choice(const struct key *key, const char *text, uint64_t *number, struct err *err)
{
    AUTO_BUF all = buf_with_max(KIB);
    for (*number = 0; *number < key->choice_count; ++*number) {
        const char *choice = key->choices[*number];
        /* Other YAML readers turn `off` into false before it gets here. */
        if (spelling_same(spelling_same(text, "false") ? "off" : text, choice))
            return 0;
        buf_printf(&all, "%s%s", all.len ? ", " : "", choice);
    }
    return err_set(err, -EINVAL, "'%.100s' is not one of %s", text, buf_text(&all));
}

static int set_number(const struct key *key, struct policy *policy, const json_t *value,
                      struct err *err)
{
    AUTO_FREE char *text = text_of(value, err);
    uint64_t number = 0;
    int rc = !text                     ? -EINVAL
             : key->type == KEY_SWITCH ? policy_parse_switch(text, &number, err)
             : key->type == KEY_CHOICE ? parse_choice(key, text, &number, err)
                                       : parse_limit(key, text, &number, err);
    if (rc == 0)
        key_set_number(key, policy, number);
    return rc;
}

static char *normal_text(const struct key *key, const char *text, const char *base_dir,
                         struct err *err)
{
    if (strlen(text) <= ITEM_LEN_MAX)
        return key->normalize(text, base_dir, err);
    err_set(err, -EINVAL, "text is longer than %d bytes", ITEM_LEN_MAX);
    return NULL;
}

static int set_text(const struct key *key, struct policy *policy, const json_t *value,
                    const char *base_dir, struct err *err)
{
    char **field = key_field(key, policy), *normal = NULL;
    if (!json_is_null(value) || key->standard) {
        AUTO_FREE char *text = text_of(value, err);
        normal = text ? normal_text(key, text, base_dir, err) : NULL;
        if (!normal)
            return -EINVAL;
    }
    free(*field);
    *field = normal;
    return 0;
}

static int add_item(const struct key *key, struct policy *policy, const char *text,
                    const char *base_dir, struct err *err)
{
    if (key->type == KEY_LAYERS) {
        uint64_t layer;
        if (parse_choice(key, text, &layer, err) < 0)
            return -EINVAL;
        key_set_number(key, policy, key_number(key, policy) | 1U << layer);
        return 0;
    }
    struct strlist *list = key_field(key, policy);
    if (key->word && spelling_same(text, key->word))
        return err_set(err, -EINVAL, "%s stands alone, not in a list", key->word);
    if (list->count == ITEMS_MAX)
        return err_set(err, -EINVAL, "a list has at most %d entries", ITEMS_MAX);
    AUTO_FREE char *normal = normal_text(key, text, base_dir, err);
    if (!normal)
        return -EINVAL;
    (key->is_ordered ? strlist_add : strlist_add_unique)(list, normal);
    return 0;
}

int key_append(const struct key *key, struct policy *policy, const json_t *item,
               const char *base_dir, struct err *err)
{
    if (key->records)
        return key->records->add(policy, item, base_dir, err);
    if (key->type != KEY_LIST && key->type != KEY_LAYERS)
        return err_set(err, -EINVAL, "+= adds to a list, and this is not one");
    if (key->word && *key_word(key, policy))
        return err_set(err, -EINVAL, "+= can't add to %s; give the whole list", key->word);
    AUTO_FREE char *text = text_of(item, err);
    return text ? add_item(key, policy, text, base_dir, err) : -EINVAL;
}

/* A list given as one piece of text: a word, one path, or names with commas between them. */
static int add_from_text(const struct key *key, struct policy *policy, char *text,
                         const char *base_dir, struct err *err)
{
    if (key->word && spelling_same(text, key->word)) {
        *key_word(key, policy) = true;
        return 0;
    }
    if (spelling_same(text, "none"))
        return 0;
    if (key->normalize == name_path)
        return add_item(key, policy, text, base_dir, err);
    for (char *item; (item = strsep(&text, ","));)
        if (add_item(key, policy, item + strspn(item, " "), base_dir, err) < 0)
            return -EINVAL;
    return 0;
}

static int set_list(const struct key *key, struct policy *policy, const json_t *value,
                    const char *base_dir, struct err *err)
{
    if (key->type == KEY_LAYERS)
        key_set_number(key, policy, 0);
    else
        strlist_free(key_field(key, policy));
    if (key->word)
        *key_word(key, policy) = false;
    /* A list whose entries are all commented out is empty, unless that would loosen it. */
    if (json_is_null(value) && key->order != ORDER_MORE && !key->word)
        return 0;
    if (json_is_null(value) || json_is_object(value) || json_is_boolean(value))
        return err_set(err, -EINVAL, "expected a list, such as [a, b] or []");
    if (!json_is_array(value)) {
        AUTO_FREE char *text = text_of(value, err);
        return text ? add_from_text(key, policy, text, base_dir, err) : -EINVAL;
    }
    for (size_t i = 0; i < json_array_size(value); i++)
        if (key_append(key, policy, json_array_get(value, i), base_dir, err) < 0)
            return -EINVAL;
    return 0;
}

static int merge_map(struct strlist *map, const json_t *value, struct err *err)
{
    if (!json_is_null(value) && !json_is_object(value))
        return err_set(err, -EINVAL, "expected a map of NAME: value");
    const char *name;
    json_t *member;
    json_object_foreach((json_t *)value, name, member)
    {
        AUTO_FREE char *normal = name_variable(name, NULL, err);
        if (!normal)
            return -EINVAL;
        AUTO_FREE char *text = text_of(member, err);
        if (!text)
            return err_wrap(err, -EINVAL, "%s", normal);
        if (map->count == ITEMS_MAX)
            return err_set(err, -EINVAL, "a map has at most %d entries", ITEMS_MAX);
        strlist_set(map, normal, text);
    }
    return 0;
}

int key_set(const struct key *key, struct policy *policy, const json_t *value, const char *base_dir,
            struct err *err)
{
    switch (key->type) {
    case KEY_TEXT:
        return set_text(key, policy, value, base_dir, err);
    case KEY_LIST:
    case KEY_LAYERS:
        return set_list(key, policy, value, base_dir, err);
    case KEY_MAP:
        return merge_map(key_field(key, policy), value, err);
    case KEY_RECORDS:
        key->records->clear(policy);
        return key->records->add(policy, value, base_dir, err);
    default:
        return set_number(key, policy, value, err);
    }
}

static void set_default(const struct key *key, struct policy *policy, const char *text)
{
    json_auto_t *value = json_string(text);
    if (key_set(key, policy, value, NULL, NULL) < 0)
        abort(); /* the table is wrong */
}

void keys_apply_profile(struct policy *policy, const char *profile)
{
    bool strict = strcmp(profile, "strict") == 0, coding = strcmp(profile, "coding") == 0;
    for (const struct key *key = policy_keys; key->name; key++)
        if (coding && key->coding)
            set_default(key, policy, key->coding);
        else if (key->strict)
            set_default(key, policy, strict ? key->strict : key->standard);
}

void keys_apply_defaults(struct policy *policy)
{
    for (const struct key *key = policy_keys; key->name; key++)
        if (key->standard && !key->strict)
            set_default(key, policy, key->standard);
}

static json_t *get_limit(const struct key *key, uint64_t number)
{
    char text[TEXT_AMOUNT_SIZE];
    if (number == UNLIMITED)
        return json_string("unlimited");
    if (key->type == KEY_SIZE)
        return json_string(text_size(text, number));
    if (key->type == KEY_DURATION)
        return json_string(text_duration(text, number));
    if (key->type == KEY_CPUS && number % 1000)
        return json_real((double)number / 1000);
    return json_integer((json_int_t)(key->type == KEY_CPUS ? number / 1000 : number));
}

static json_t *get_text(const struct key *key, const char *text)
{
    AUTO_FREE char *hidden =
        text && key->normalize == host_proxy ? host_hide_credentials(text) : NULL;
    return codec_json_string(hidden ? hidden : text);
}

static json_t *get_list(const struct strlist *list)
{
    json_t *items = json_array();
    for (size_t i = 0; i < list->count; i++)
        json_array_append_new(items, codec_json_string(list->items[i]));
    return items;
}

static json_t *get_layers(uint64_t layers)
{
    json_t *items = json_array();
    for (size_t layer = 0; layer < LAYER_COUNT; layer++)
        if (layers >> layer & 1)
            json_array_append_new(items, json_string(layer_names[layer]));
    return items;
}

static json_t *get_map(const struct strlist *map)
{
    json_t *members = json_object();
    for (size_t i = 0; i < map->count; i++) {
        size_t len = strcspn(map->items[i], "=");
        AUTO_FREE char *name = mem_copy(map->items[i], len);
        json_object_set_new(members, name, codec_json_string(map->items[i] + len + 1));
    }
    return members;
}

json_t *key_get(const struct key *key, const struct policy *policy)
{
    const void *field = key_field(key, policy);
    switch (key->type) {
    case KEY_SWITCH:
        return json_boolean(key_number(key, policy));
    case KEY_CHOICE:
        return json_string(key->choices[key_number(key, policy)]);
    case KEY_TEXT:
        return get_text(key, *(char *const *)field);
    case KEY_LIST:
        return key->word && *key_word(key, policy) ? json_string(key->word) : get_list(field);
    case KEY_LAYERS:
        return get_layers(key_number(key, policy));
    case KEY_MAP:
        return get_map(field);
    case KEY_RECORDS:
        return key->records->get(policy);
    default:
        return get_limit(key, key_number(key, policy));
    }
}
