#include "service/policies.h"

#include "base/codec.h"
#include "base/path.h"
#include "policy/call_limits.h"

#include <stdint.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#define ENTRIES 64
#define KEY_MAX (16 * KIB)

struct entry {
    struct buf key;
    struct policy *policy;
    struct policy *base; /* that a call's limits were laid over, or NULL */
    uint64_t last_use;
};

struct policy_cache {
    struct entry entries[ENTRIES];
    struct entry limited[ENTRIES]; /* apart, so that calls' limits push out no policy */
    uint64_t uses;
};

static void add_part(struct buf *key, const char *text)
{
    buf_add_text(key, text ? "+" : "-");
    buf_add(key, text ? text : "", text ? strlen(text) + 1 : 0);
}

/* File times are coarse: a file that changed a moment ago could change again and look the same. */
static bool add_file_version(struct buf *key, const struct stated_policy *stated)
{
    AUTO_FREE char *path = path_absolute(stated->base_dir, stated->file);
    struct stat file;
    if (stat(path, &file) < 0 || file.st_ctim.tv_sec + 2 > time(NULL))
        return false;
    const int64_t version[] = {(int64_t)file.st_dev, (int64_t)file.st_ino, file.st_size,
                               file.st_ctim.tv_sec, file.st_ctim.tv_nsec};
    buf_add(key, version, sizeof version);
    return true;
}

/* False if the answer should not be kept. */
static bool make_key(struct buf *key, const struct tenant_config *tenant,
                     const struct stated_policy *stated)
{
    add_part(key, tenant->name);
    add_part(key, stated->profile);
    add_part(key, stated->file);
    add_part(key, stated->base_dir);
    add_part(key, stated->default_python);
    if (stated->file && !add_file_version(key, stated))
        return false;
    if (stated->document)
        codec_add_json(key, stated->document);
    return !key->overflowed;
}

static int load_own(const struct stated_policy *stated, struct policy **out, struct err *err)
{
    AUTO_FREE char *file = stated->file ? path_absolute(stated->base_dir, stated->file) : NULL;
    struct policy_sources sources = {.profile = stated->profile,
                                     .file = file,
                                     .document = stated->document,
                                     .base_dir = stated->base_dir};
    AUTO_POLICY policy = NULL;
    int rc = policy_load(&sources, &policy, err);
    if (rc == 0 && !policy->python && stated->default_python) {
        AUTO_POLICY loaded = policy;
        policy = policy_copy(loaded);
        rc = policy_apply_setting(policy, "python", stated->default_python, stated->base_dir, err);
        if (rc == 0)
            rc = policy_seal(policy, err);
    }
    if (rc == 0)
        *out = mem_take(&policy);
    return rc;
}

static int refuse(const struct tenant_config *tenant, int rc, struct err *err)
{
    return err_refuse(err, tenant->policy && rc == -EPERM ? ERR_FORBIDDEN : ERR_INVALID, "%s",
                      err->text);
}

static int load(const struct tenant_config *tenant, const struct stated_policy *stated,
                struct policy **out, struct err *err)
{
    int rc = tenant->policy ? policy_tighten(tenant->policy, stated->document, out, err)
                            : load_own(stated, out, err);
    return rc < 0 ? refuse(tenant, rc, err) : 0;
}

static void entry_clear(struct entry *entry)
{
    buf_free(&entry->key);
    policy_release(mem_take(&entry->policy));
    policy_release(mem_take(&entry->base));
}

/* The entry for `key`, or else an emptied one. */
static struct entry *find_entry(struct entry entries[ENTRIES], const struct buf *key)
{
    struct entry *oldest = entries;
    for (struct entry *entry = entries; entry < entries + ENTRIES; entry++) {
        if (entry->policy && entry->key.len == key->len &&
            memcmp(entry->key.data, key->data, key->len) == 0)
            return entry;
        if (entry->last_use < oldest->last_use)
            oldest = entry;
    }
    entry_clear(oldest);
    return oldest;
}

static int resolve_base(struct policy_cache *cache, const struct tenant_config *tenant,
                        const struct stated_policy *stated, struct policy **out, struct err *err)
{
    if (tenant->policy && !json_object_size(stated->document)) {
        *out = policy_hold(tenant->policy);
        return 0;
    }
    AUTO_BUF key = buf_with_max(KEY_MAX);
    if (!make_key(&key, tenant, stated))
        return load(tenant, stated, out, err);

    struct entry *entry = find_entry(cache->entries, &key);
    if (!entry->policy) {
        int rc = load(tenant, stated, &entry->policy, err);
        if (rc < 0)
            return rc;
        entry->key = key;
        key = buf_with_max(0);
    }
    entry->last_use = ++cache->uses;
    *out = policy_hold(entry->policy);
    return 0;
}

/* The key has the base's address, which can't be another's while the entry holds it. */
static int resolve_limits(struct policy_cache *cache, const struct tenant_config *tenant,
                          struct policy *base, const json_t *limits, struct policy **out,
                          struct err *err)
{
    AUTO_BUF key = buf_with_max(KEY_MAX);
    buf_printf(&key, "%p", (void *)base);
    add_part(&key, tenant->name);
    if (codec_add_json(&key, limits) < 0)
        return err_refuse(err, ERR_INVALID, "'limits' is too long to be a map of limits");
    struct entry *entry = find_entry(cache->limited, &key);
    if (!entry->policy) {
        int rc = call_limits_apply(base, limits, tenant->policy, &entry->policy, err);
        if (rc < 0)
            return refuse(tenant, rc, err);
        entry->base = policy_hold(base);
        entry->key = key;
        key = buf_with_max(0);
    }
    entry->last_use = ++cache->uses;
    *out = policy_hold(entry->policy);
    return 0;
}

int policies_resolve(struct policy_cache *cache, const struct tenant_config *tenant,
                     const struct stated_policy *stated, struct policy **out, struct err *err)
{
    if (!json_object_size(stated->limits))
        return resolve_base(cache, tenant, stated, out, err);
    AUTO_POLICY base = NULL;
    int rc = resolve_base(cache, tenant, stated, &base, err);
    return rc < 0 ? rc : resolve_limits(cache, tenant, base, stated->limits, out, err);
}

void policies_forget(struct policy_cache *cache)
{
    for (size_t i = 0; i < ENTRIES; i++) {
        entry_clear(&cache->entries[i]);
        entry_clear(&cache->limited[i]);
    }
}

struct policy_cache *policies_new(void)
{
    return mem_alloc(sizeof(struct policy_cache));
}

void policies_free(struct policy_cache *cache)
{
    policies_forget(cache);
    free(cache);
}
