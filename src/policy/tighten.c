/* What a remote caller may ask of its tenant's policy. */
#include "policy/policy.h"

#include "base/path.h"
#include "base/text.h"
#include "policy/hosts.h"
#include "policy/values.h"

#include <stdlib.h>
#include <string.h>

static bool holds_text(const struct key *key)
{
    return key->type == KEY_TEXT || key->type == KEY_LIST || key->type == KEY_MAP || key->records;
}

static uint64_t tighter_number(const struct key *key, uint64_t base, uint64_t asked)
{
    switch (key->order) {
    case ORDER_LOWER:
        return asked < base ? asked : base;
    case ORDER_HIGHER:
        return asked > base ? asked : base;
    case ORDER_MORE:
        return asked | base;
    case ORDER_LEVEL:
        return base == LEVEL_AUTO && asked == LEVEL_NAMESPACES ? asked : base;
    default:
        return base;
    }
}

static bool allows_host(const struct policy *base, const char *entry)
{
    for (size_t i = 0; i < base->network.allow.count; i++) {
        const char *wide = base->network.allow.items[i];
        /* `any` is public hosts only. A named one could have an address in allow_private, or be an
         * inner name that the operator's proxy resolves. */
        bool exact =
            strcmp(wide, "any") == 0 && (base->network.allow_private.count || base->network.proxy);
        if (exact ? strcmp(wide, entry) == 0 : host_covers(wide, entry))
            return true;
    }
    return false;
}

/* Does `base` grant this entry of a list of grants already? */
static bool grants(const struct key *key, const struct policy *base, const char *entry)
{
    if (key->order == ORDER_HOSTS)
        return allows_host(base, entry);
    if (key->order == ORDER_COMMANDS && strchr(entry, '/'))
        return !base->any_command && strlist_has(&base->allowed_commands, entry);
    /* A word stands for every entry, but for preload's: a template imports those modules. */
    return (key->word && key->order != ORDER_PRELOAD && *key_word(key, base)) ||
           strlist_has(key_field(key, base), entry);
}

static int refuse(const struct key *key, const char *change, const char *entry, struct err *err)
{
    return err_set(err, -EPERM, "%s: %s '%.100s' would loosen the server's policy", key->name,
                   change, entry);
}

/* A pattern with "!" undoes those before it, so it stays where the owner put it, and none is added.
 */
static int check_order(const struct key *key, const struct strlist *had,
                       const struct strlist *wanted, struct err *err)
{
    bool has_exceptions = false;
    for (size_t i = 0; i < wanted->count; i++) {
        if (wanted->items[i][0] == '!' && i >= had->count)
            return refuse(key, "adding", wanted->items[i], err);
        has_exceptions |= wanted->items[i][0] == '!';
    }
    for (size_t i = 0; has_exceptions && i < had->count; i++)
        if (i >= wanted->count || strcmp(had->items[i], wanted->items[i]) != 0)
            return refuse(key, "moving", had->items[i], err);
    return 0;
}

static int check_list(const struct key *key, const struct policy *base, const struct policy *asked,
                      struct err *err)
{
    const struct strlist *had = key_field(key, base), *wanted = key_field(key, asked);
    if (key->word && *key_word(key, asked) && !*key_word(key, base))
        return refuse(key, "asking for", key->word, err);
    if (key->order == ORDER_MORE) {
        for (size_t i = 0; i < had->count; i++)
            if (!strlist_has(wanted, had->items[i]))
                return refuse(key, "leaving out", had->items[i], err);
        return key->is_ordered ? check_order(key, had, wanted, err) : 0;
    }
    for (size_t i = 0; i < wanted->count; i++)
        if (!grants(key, base, wanted->items[i]))
            return refuse(key, "adding", wanted->items[i], err);
    return 0;
}

static int check_number(const struct key *key, const struct policy *base,
                        const struct policy *asked, struct err *err)
{
    uint64_t wanted = key_number(key, asked);
    if (tighter_number(key, key_number(key, base), wanted) == wanted)
        return 0;
    json_auto_t *had = key_get(key, base);
    AUTO_BUF text = buf_with_max(KIB);
    codec_add_json(&text, had);
    return err_set(err, -EPERM, "%s: this would loosen the server's policy, which has %s",
                   key->name, buf_text(&text));
}

static int check_records(const struct key *key, const struct policy *base, struct policy *asked,
                         struct err *err)
{
    struct err change;
    if (key->records->tighten(base, asked, &change) == 0)
        return 0;
    return err_set(err, -EPERM, "%s: %s would loosen the server's policy", key->name, change.text);
}

int policy_check_limits(const struct policy *base, const struct policy *asked, struct err *err)
{
    int rc = 0;
    for (const struct key *key = policy_keys; rc == 0 && key->name; key++)
        if (text_starts(key->name, "limits."))
            rc = check_number(key, base, asked, err);
    return rc;
}

static bool lies_in(const char *path, const char *folder)
{
    AUTO_FREE char *real_path = realpath(path, NULL);
    AUTO_FREE char *real_folder = realpath(folder, NULL);
    return path_within(path, folder) ||
           path_within(real_path ? real_path : path, real_folder ? real_folder : folder);
}

static bool is_writable(const struct policy *policy, const char *path)
{
    for (size_t i = 0; i < policy->write.count; i++)
        if (lies_in(path, policy->write.items[i]))
            return true;
    return (policy->work_dir && lies_in(path, policy->work_dir)) ||
           (policy->home && lies_in(path, policy->home));
}

/* A grant can be a guard as well. The errors name no path, since those are the owner's. */
static int check_dropped_paths(const struct policy *base, const struct policy *asked,
                               struct err *err)
{
    for (size_t i = 0; i < base->read.count; i++)
        if (!strlist_has(&asked->read, base->read.items[i]) &&
            is_writable(asked, base->read.items[i]))
            return err_set(err, -EPERM,
                           "filesystem.read: emptying it would loosen the server's policy, where "
                           "it keeps part of a writable folder read-only");
    /* pip's settings choose the index's hosts, and with any network, a CA file that runs read. */
    bool online = policy_has_network(asked);
    for (size_t i = 0; online && i < base->write.count; i++)
        if (!strlist_has(&asked->write, base->write.items[i]))
            return err_set(err, -EPERM,
                           "filesystem.write: emptying it needs network.allow_package_index off "
                           "and network.allow and network.package_indexes empty, "
                           "since earlier runs may have written pip's settings there");
    return 0;
}

/* With no index of its own uv has pip's, and without pip the public one. */
static int check_indexes(const struct policy *base, const struct policy *asked, struct err *err)
{
    if (policy_has_index(base, "pip") && !policy_has_index(asked, "pip") &&
        policy_has_index(asked, "uv"))
        return err_set(err, -EPERM,
                       "network.package_indexes: keeping uv without pip would loosen the server's "
                       "policy, since uv could turn from pip's index to the public one");
    return 0;
}

/* Patterns count from each granted folder, and what one hides may show through another grant. */
static int check_hiding(const struct policy *base, const struct policy *asked, struct err *err)
{
    const char *key = asked->read.count < base->read.count     ? "filesystem.read"
                      : asked->write.count < base->write.count ? "filesystem.write"
                                                               : NULL;
    if (key && base->hide.count)
        return err_set(err, -EPERM,
                       "%s: emptying it would loosen the server's policy, where the patterns of "
                       "filesystem.hide count from its folders",
                       key);
    return 0;
}

/* The tenant's other runs still write there, so nothing in those paths is to be relied on. */
static void note_given_up(const struct policy *base, struct policy *asked)
{
    for (size_t i = 0; i < base->write.count; i++)
        if (!strlist_has(&asked->write, base->write.items[i]))
            strlist_add(&asked->given_up, base->write.items[i]);
}

static void meet_list(const struct key *key, struct policy *policy, const struct policy *profile)
{
    struct strlist *list = key_field(key, policy);
    const struct strlist *other = key_field(key, profile);
    if (key->word && *key_word(key, profile))
        return;
    struct strlist met = {0};
    if (key->order == ORDER_MORE)
        strlist_add_all(&met, list);
    for (size_t i = 0; i < other->count; i++)
        if (key->order == ORDER_MORE || grants(key, policy, other->items[i]))
            strlist_add_unique(&met, other->items[i]);
    strlist_free(list);
    *list = met;
    if (key->word)
        *key_word(key, policy) = false;
}

/* Takes the tighter value of each key that profiles have a say in. */
static int meet_profile(struct policy *policy, const char *name, struct err *err)
{
    AUTO_POLICY profile = NULL;
    if (policy_new(name, &profile, err) < 0)
        return -EINVAL;
    for (const struct key *key = policy_keys; key->name; key++) {
        if (key->strict && key->type == KEY_LIST)
            meet_list(key, policy, profile);
        else if (key->strict && !holds_text(key))
            key_set_number(key, policy,
                           tighter_number(key, key_number(key, policy), key_number(key, profile)));
    }
    if (strcmp(profile->profile, "strict") == 0) {
        free(policy->profile);
        policy->profile = mem_take(&profile->profile);
    }
    return 0;
}

int policy_tighten(const struct policy *base, const json_t *document, struct policy **out,
                   struct err *err)
{
    AUTO_POLICY asked = policy_copy(base);
    AUTO_FREE char *profile = NULL;
    int rc = sources_remote_profile(document, &profile, err);
    if (rc == 0 && profile)
        rc = meet_profile(asked, profile, err);
    if (rc == 0)
        rc = sources_apply_remote(asked, document, err);
    /* Text and maps are the owner's alone, and sources_apply_remote() has refused them. */
    for (const struct key *key = policy_keys; rc == 0 && key->name; key++) {
        if (key->type == KEY_LIST)
            rc = check_list(key, base, asked, err);
        else if (key->records)
            rc = check_records(key, base, asked, err);
        else if (!holds_text(key))
            rc = check_number(key, base, asked, err);
    }
    if (rc == 0)
        rc = check_dropped_paths(base, asked, err);
    if (rc == 0)
        rc = check_hiding(base, asked, err);
    if (rc == 0)
        rc = check_indexes(base, asked, err);
    note_given_up(base, asked);
    if (rc == 0)
        rc = policy_seal(asked, err);
    if (rc == 0)
        *out = mem_take(&asked);
    return rc;
}
