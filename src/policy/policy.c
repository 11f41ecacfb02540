/* A policy's life: made from a profile, loaded, copied, sealed, printed and freed. */
#include "policy/policy.h"

#include "base/path.h"
#include "policy/secrets.h"
#include "policy/values.h"

#include <string.h>

int policy_new(const char *profile, struct policy **out, struct err *err)
{
    AUTO_FREE char *name = name_profile(profile ? profile : "standard", NULL, err);
    if (!name) {
        err_wrap(err, -EINVAL, "profile");
        return -EINVAL;
    }
    struct policy *policy = mem_alloc(sizeof *policy);
    policy->references = 1;
    keys_apply_defaults(policy);
    keys_apply_profile(policy, name);
    *out = policy;
    return 0;
}

int policy_load(const struct policy_sources *sources, struct policy **out, struct err *err)
{
    AUTO_POLICY policy = NULL;
    uint64_t stated;
    if (policy_new(NULL, &policy, err) < 0 || sources_apply(sources, policy, &stated, err) < 0)
        return -EINVAL;
    for (const struct key *key = policy_keys; sources->untimed && key->name; key++)
        if (key_field(key, policy) == &policy->limits.timeout_ms && !(stated & key_bit(key)))
            policy->limits.timeout_ms = UNLIMITED;
    if (policy_seal(policy, err) < 0)
        return -EINVAL;
    *out = mem_take(&policy);
    return 0;
}

int policy_stated(const struct policy_sources *sources, json_t **out, struct err *err)
{
    AUTO_POLICY policy = NULL;
    if (policy_new(NULL, &policy, err) < 0)
        return -EINVAL;
    uint64_t stated;
    if (sources_apply(sources, policy, &stated, err) < 0)
        return -EINVAL;
    *out = json_object();
    for (const struct key *key = policy_keys; key->name; key++)
        if (stated & key_bit(key))
            json_object_set_new(*out, key->name, key_get(key, policy));
    return 0;
}

int policy_apply_setting(struct policy *policy, const char *key, const char *value,
                         const char *base_dir, struct err *err)
{
    AUTO_STRLIST settings = {0};
    strlist_set(&settings, key, value);
    struct policy_sources sources = {.settings = &settings, .base_dir = base_dir};
    return sources_apply(&sources, policy, NULL, err);
}

static void unshare_list(struct strlist *list)
{
    struct strlist own = {0};
    strlist_add_all(&own, list);
    *list = own;
}

struct policy *policy_copy(const struct policy *policy)
{
    struct policy *copy = mem_alloc(sizeof *copy);
    *copy = *policy;
    copy->references = 1;
    copy->hash[0] = '\0';
    copy->basis = NULL;
    unshare_list(&copy->sources);
    unshare_list(&copy->given_up);
    unshare_list(&copy->secret_files);
    unshare_list(&copy->secret_variables);
    copy->tls_key_file = mem_strdup(policy->tls_key_file);
    copy->replica_key_file = mem_strdup(policy->replica_key_file);
    for (const struct key *key = policy_keys; key->name; key++) {
        void *field = key_field(key, copy);
        if (key->type == KEY_TEXT)
            *(char **)field = mem_strdup(*(char **)field);
        else if (key->type == KEY_LIST || key->type == KEY_MAP)
            unshare_list(field);
        else if (key->records)
            key->records->unshare(copy);
    }
    return copy;
}

struct policy *policy_hold(struct policy *policy)
{
    policy->references++;
    return policy;
}

void policy_release(struct policy *policy)
{
    if (!policy || --policy->references)
        return;
    policy_release(policy->basis);
    strlist_free(&policy->sources);
    strlist_free(&policy->given_up);
    strlist_free(&policy->secret_files);
    strlist_free(&policy->secret_variables);
    free(policy->tls_key_file);
    free(policy->replica_key_file);
    for (const struct key *key = policy_keys; key->name; key++) {
        if (key->type == KEY_TEXT)
            mem_free_at(key_field(key, policy));
        else if (key->type == KEY_LIST || key->type == KEY_MAP)
            strlist_free(key_field(key, policy));
        else if (key->records)
            key->records->clear(policy);
    }
    free(policy);
}

void policy_release_at(struct policy **policy)
{
    policy_release(mem_take(policy));
}

static char *in_state_folder(const char *name)
{
    AUTO_FREE char *folder = path_user_dir("XDG_STATE_HOME", ".local/state");
    if (folder)
        return path_absolute(folder, name);
    AUTO_FREE char *home = name_home();
    return home ? mem_printf("%s/.local/state/fumehood/%s", home, name) : NULL;
}

/* With no home, it is one that can't be made, and whose name says what to do. */
char *policy_snapshots_dir(const struct policy *policy)
{
    char *dir =
        policy->snapshots.dir ? mem_strdup(policy->snapshots.dir) : in_state_folder("snapshots");
    return dir ? dir : mem_strdup("/dev/null/$XDG_STATE_HOME/fumehood/snapshots");
}

static void add_key(json_t *whole, const struct key *key, json_t *value)
{
    const char *dot = strchr(key->name, '.');
    json_t *map = whole;
    if (dot) {
        AUTO_FREE char *section = mem_copy(key->name, (size_t)(dot - key->name));
        if (!json_object_get(whole, section))
            json_object_set_new(whole, section, json_object());
        map = json_object_get(whole, section);
    }
    json_object_set_new(map, dot ? dot + 1 : key->name, value);
}

/* Every hash covers these. Another key counts only where it differs from the standard profile's, so
 * a new key leaves the hash of each policy that does not use it as the audit logs have it. */
static const char always_hashed[] =
    " profile python preload work_dir env env_pass user isolation require allowed_commands "
    "limits.timeout limits.cpu_time limits.cpus limits.memory limits.address_space "
    "limits.processes limits.open_files limits.file_size limits.disk limits.packages limits.output "
    "filesystem.read filesystem.write filesystem.exec_workspace network.allow "
    "network.allow_private network.allow_package_index network.proxy network.max_connections "
    "network.max_bytes validator.mode validator.deny_imports validator.deny_calls validator.allow "
    "audit.sink audit.store_code audit.key_file audit.max_size ";

static bool is_always_hashed(const struct key *key)
{
    AUTO_FREE char *word = mem_printf(" %s ", key->name);
    return strstr(always_hashed, word);
}

static json_t *hashed_keys(const struct policy *policy)
{
    AUTO_POLICY standard = NULL;
    if (policy_new(NULL, &standard, NULL) < 0)
        abort(); /* the table is wrong */
    json_t *whole = json_object();
    for (const struct key *key = policy_keys; key->name; key++) {
        json_auto_t *value = key_get(key, policy);
        json_auto_t *usual = is_always_hashed(key) ? NULL : key_get(key, standard);
        if (!json_equal(value, usual))
            add_key(whole, key, json_incref(value));
    }
    return whole;
}

int policy_seal(struct policy *policy, struct err *err)
{
    if (!policy->audit.sink)
        policy->audit.sink = in_state_folder("audit.jsonl");
    if (!policy->audit.sink)
        return err_set(err, -EINVAL,
                       "the audit log has no home: set audit.sink, XDG_STATE_HOME or HOME");
    strlist_sort(&policy->env);
    secrets_seal(policy);
    json_auto_t *whole = hashed_keys(policy);
    AUTO_BUF text = buf_with_max(4 * DOCUMENT_MAX);
    if (codec_add_json(&text, whole) < 0)
        return err_set(err, -EINVAL, "the policy is larger than 4MiB");
    codec_sha256(policy->hash, buf_bytes(&text));
    return 0;
}

json_t *policy_to_json(const struct policy *policy)
{
    json_t *whole = json_object();
    for (const struct key *key = policy_keys; key->name; key++)
        add_key(whole, key, key_get(key, policy));
    return whole;
}

bool policy_has_network(const struct policy *policy)
{
    return policy->network.allow.count || policy->network.package_indexes.count ||
           policy->network.allow_package_index;
}

bool policy_has_index(const struct policy *policy, const char *tool)
{
    return strlist_has(&policy->network.package_indexes, tool) ||
           (policy->network.allow_package_index && strcmp(tool, "pip") == 0);
}
