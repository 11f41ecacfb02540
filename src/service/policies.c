#include "service/policies.h"

#include "base/codec.h"
#include "base/path.h"

#include <stdint.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

#define ENTRIES 64
#define KEY_MAX (16 * KIB)

struct entry {
    struct buf key;
    struct policy *policy;
    uint64_t last_use;
};

struct policy_cache {
    struct entry entries[ENTRIES];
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

static int load(const struct tenant_config *tenant, const struct stated_policy *stated,
                struct policy **out, struct err *err)
{
    int rc = tenant->policy ? policy_tighten(tenant->policy, stated->document, out, err)
                            : load_own(stated, out, err);
    if (rc == 0)
        return 0;
    return err_refuse(err, tenant->policy && rc == -EPERM ? ERR_FORBIDDEN : ERR_INVALID, "%s",
                      err->text);
}

static void entry_clear(struct entry *entry)
{
    buf_free(&entry->key);
    policy_release(mem_take(&entry->policy));
}

/* The entry for `key`, or else an emptied one. */
static struct entry *find_entry(struct policy_cache *cache, const struct buf *key)
{
    struct entry *oldest = cache->entries;
    for (struct entry *entry = cache->entries; entry < cache->entries + ENTRIES; entry++) {
        if (entry->policy && entry->key.len == key->len &&
            memcmp(entry->key.data, key->data, key->len) == 0)
            return entry;
        if (entry->last_use < oldest->last_use)
            oldest = entry;
    }
    entry_clear(oldest);
    return oldest;
}

int policies_resolve(struct policy_cache *cache, const struct tenant_config *tenant,
                     const struct stated_policy *stated, struct policy **out, struct err *err)
{
    if (tenant->policy && !json_object_size(stated->document)) {
        *out = policy_hold(tenant->policy);
        return 0;
    }
    AUTO_BUF key = buf_with_max(KEY_MAX);
    if (!make_key(&key, tenant, stated))
        return load(tenant, stated, out, err);

    struct entry *entry = find_entry(cache, &key);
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

void policies_forget(struct policy_cache *cache)
{
    for (size_t i = 0; i < ENTRIES; i++)
        entry_clear(&cache->entries[i]);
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
