#include "policy/sources.h"

#include "base/path.h"
#include "base/text.h"
#include "policy/spelling.h"
#include "policy/values.h"

#include <string.h>
#include <sys/stat.h>

struct loader {
    struct policy *policy;
    bool profile_pass;
    bool remote;
    uint64_t stated; /* the keys that any source states */
    struct err *err;

    /* The source in hand. */
    const struct document *document;
    const char *base_dir;
    uint64_t seen;
};

static const struct key *find_key(const char *name)
{
    for (const struct key *key = policy_keys; key->name; key++)
        if (spelling_same(name, key->name))
            return key;
    return NULL;
}

/* The first key of the section, if `name` is one. */
static const struct key *find_section(const char *name)
{
    size_t len = strlen(name);
    for (const struct key *key = policy_keys; key->name; key++)
        if (strcspn(key->name, ".") == len && key->name[len] &&
            strncasecmp(name, key->name, len) == 0)
            return key;
    return NULL;
}

static int refuse_unknown(const char *name, struct err *err)
{
    struct spelling spelling = {.typed = name};
    AUTO_STRLIST sections = {0};
    for (const struct key *key = policy_keys; key->name; key++) {
        spelling_offer(&spelling, key->name);
        strlist_push(&sections, mem_copy(key->name, strcspn(key->name, ".")));
        if (!strchr(name, '.'))
            spelling_offer(&spelling, sections.items[sections.count - 1]);
    }
    /* In `key=value` and `key:value`, typed for `key: value`, the value may be a secret. */
    size_t len = strcspn(name, "=:");
    return err_set(err, -EINVAL, "unknown key '%.*s'; the nearest is '%s'",
                   (int)(len < 100 ? len + (name[len] != '\0') : 100), name, spelling.nearest);
}

static int apply_key(struct loader *loader, const struct key *key, const json_t *value, bool append)
{
    if (loader->profile_pass != (key->order == ORDER_PROFILE))
        return 0;
    /* Before the value is looked at, so that the answer says nothing of this host. */
    bool empty = json_is_null(value) || (json_is_array(value) && !json_array_size(value));
    if (loader->remote && (key->order == ORDER_OWNER || (key->order == ORDER_EMPTY && !empty)))
        return err_set(loader->err, -EPERM, "%s: only the server's operator can set this%s",
                       key->name, key->type == KEY_MAP ? "; use the request's own env" : "");
    if (loader->remote && key->records && key->records->names_host &&
        key->records->names_host(value))
        return err_set(loader->err, -EPERM,
                       "%s: only the server's operator can say where a value comes from",
                       key->name);
    if ((loader->seen & key_bit(key)) && key->type != KEY_MAP)
        return err_set(loader->err, -EINVAL, "%s is stated twice", key->name);
    loader->seen |= key_bit(key);
    loader->stated |= key_bit(key);
    if ((append ? key_append : key_set)(key, loader->policy, value, loader->base_dir, loader->err))
        return err_wrap(loader->err, -EINVAL, "%s", key->name);
    return 0;
}

/* `name` is dotted, and not a section. */
static int apply_member(struct loader *loader, const char *name, const json_t *value, bool append)
{
    if (strncasecmp(name, "env.", 4) == 0) {
        json_auto_t *map = json_object();
        json_object_set_nocheck(map, name + 4, (json_t *)value);
        return apply_key(loader, find_key("env"), map, append);
    }
    const struct key *key = find_key(name);
    if (key)
        return apply_key(loader, key, value, append);
    const struct key *example = find_section(name);
    if (!example)
        return refuse_unknown(name, loader->err);
    if (json_is_null(value))
        return 0;
    return err_set(loader->err, -EINVAL, "%s holds keys, such as %s, and no value of its own", name,
                   example->name);
}

static int apply_map(struct loader *loader, const char *section, json_t *map)
{
    for (void *at = json_object_iter(map); at; at = json_object_iter_next(map, at)) {
        const char *member = json_object_iter_key(at);
        json_t *value = json_object_iter_value(at);
        AUTO_FREE char *name = mem_printf("%s%s%s", section, *section ? "." : "", member);
        bool nested = json_is_object(value) && (find_section(name) || spelling_same(name, "env"));
        int rc = nested ? apply_map(loader, name, value) : apply_member(loader, name, value, false);
        if (rc < 0 && !nested)
            document_blame(loader->document, map, member, loader->err);
        if (rc < 0)
            return rc;
    }
    return 0;
}

static int apply_source(struct loader *loader, const struct document *document, const json_t *map,
                        const char *base_dir)
{
    if (!map || json_is_null(map))
        return 0;
    if (!json_is_object(map)) {
        err_set(loader->err, -EINVAL, "a policy is a map of keys to values");
        return document_blame(document, map, NULL, loader->err);
    }
    AUTO_FREE char *folder = document && document->path ? path_parent(document->path) : NULL;
    struct stat info;
    if (folder && stat(document->path, &info) == 0 && S_ISREG(info.st_mode))
        strlist_add_unique(&loader->policy->sources, document->path);
    loader->document = document;
    /* A pipe, such as <(...), has no folder of its own. */
    loader->base_dir = folder && !text_starts(folder, "/dev/fd") && strcmp(folder, "/dev") != 0
                           ? folder
                           : base_dir;
    loader->seen = 0;
    int rc = apply_map(loader, "", (json_t *)map);
    loader->base_dir = NULL;
    return rc;
}

/* The text after the = is the value as it stands, but for [a list], {a map} and null. */
static int apply_text(struct loader *loader, const char *name, const char *text, bool append,
                      const char *base_dir)
{
    if (!text_is_utf8(text, strlen(text)) || !text_is_utf8(name, strlen(name)))
        return err_set(loader->err, -EINVAL, "%.100s: the text is not UTF-8", name);
    const struct key *key = find_key(name);
    bool structured = !append && (key ? key->type != KEY_TEXT : find_section(name) != NULL);
    AUTO_DOCUMENT parsed = {0};
    if (structured && (text[0] == '[' || text[0] == '{') &&
        document_parse(name, bytes_of(text), &parsed, loader->err) < 0)
        return -EINVAL;
    bool null = key && !append && strcmp(text, "null") == 0;
    json_auto_t *value = parsed.root ? json_incref(parsed.root)
                         : null      ? json_null()
                                     : json_string(text);
    if (append) {
        loader->base_dir = base_dir;
        loader->seen = 0;
        return apply_member(loader, name, value, true);
    }
    json_auto_t *map = json_pack("{sO}", name, value);
    return apply_source(loader, NULL, map, base_dir);
}

static int apply_setting(struct loader *loader, const char *setting, const char *base_dir)
{
    size_t len = strcspn(setting, "=");
    if (!setting[len]) /* in KEY:VALUE, the value may be a secret */
        return err_set(loader->err, -EINVAL, "the setting for '%.*s' is not KEY=VALUE",
                       (int)strcspn(setting, ": "), setting);
    bool append = len && setting[len - 1] == '+';
    AUTO_FREE char *name = mem_copy(setting, len - append);
    return apply_text(loader, name, setting + len + 1, append, base_dir);
}

static int apply_pass(struct loader *loader, const struct policy_sources *sources,
                      const struct document *file)
{
    const char *base_dir = sources->base_dir;
    if (apply_source(loader, sources->config, sources->defaults, base_dir) < 0 ||
        apply_source(loader, file, file->root, base_dir) < 0 ||
        (sources->profile && apply_text(loader, "profile", sources->profile, false, NULL) < 0) ||
        apply_source(loader, NULL, sources->document, base_dir) < 0)
        return -EINVAL;
    for (size_t i = 0; sources->settings && i < sources->settings->count; i++)
        if (apply_setting(loader, sources->settings->items[i], base_dir) < 0)
            return -EINVAL;
    if (apply_source(loader, sources->config, sources->overrides, base_dir) < 0)
        return -EINVAL;
    return apply_source(loader, sources->config, sources->template, base_dir);
}

static int apply_sources(struct loader *loader, const struct policy_sources *sources)
{
    AUTO_DOCUMENT file = {0};
    if (sources->file) {
        AUTO_FREE char *path = sources->base_dir ? path_absolute(sources->base_dir, sources->file)
                                                 : mem_strdup(sources->file);
        if (document_load(path, &file, loader->err) < 0)
            return -EINVAL;
    }
    loader->profile_pass = true;
    if (apply_pass(loader, sources, &file) < 0)
        return -EINVAL;
    if (loader->stated)
        keys_apply_profile(loader->policy, loader->policy->profile);
    loader->profile_pass = false;
    return apply_pass(loader, sources, &file);
}

int sources_apply(const struct policy_sources *sources, struct policy *policy, uint64_t *stated,
                  struct err *err)
{
    struct loader loader = {policy, .err = err};
    int rc = apply_sources(&loader, sources);
    if (stated)
        *stated = loader.stated;
    return rc;
}

int sources_remote_profile(const json_t *document, char **profile, struct err *err)
{
    struct policy named = {0};
    struct loader loader = {&named, .profile_pass = true, .remote = true, .err = err};
    int rc = apply_source(&loader, NULL, document, NULL);
    *profile = named.profile;
    return rc;
}

int sources_apply_remote(struct policy *policy, const json_t *document, struct err *err)
{
    return apply_source(&(struct loader){policy, .remote = true, .err = err}, NULL, document, "/");
}
