#include "service/config.h"

#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "engine/engine.h"
#include "policy/secrets.h"
#include "policy/spelling.h"
#include "service/config_keys.h"

#include <ctype.h>
#include <fcntl.h>
#include <sodium.h>
#include <string.h>
#include <unistd.h>

#define SECOND_MS ((uint64_t)1000)
#define DAY_MS (24 * 3600 * SECOND_MS)

static int read_replica_key(const struct document *document, struct config *config, struct err *err)
{
    if (!config->replicas.key_file)
        return 0;
    AUTO_FREE char *folder = document->path ? path_parent(document->path) : NULL;
    AUTO_FREE char *given = config->replicas.key_file;
    const char *path = config->replicas.key_file = path_absolute(folder, given);
    AUTO_BUF text = buf_with_max(4 * KIB);
    int rc = fd_read_file(AT_FDCWD, path, &text);
    if (rc < 0)
        return err_set(err, -EINVAL, "replicas.key_file: can't read %s: %s", path, strerror(-rc));

    /* However an editor saved it, it is the same key on each replica. */
    if (text_starts(buf_text(&text), "\xef\xbb\xbf"))
        buf_consume(&text, 3);
    while (text.len && isspace((unsigned char)text.data[text.len - 1]))
        buf_truncate(&text, text.len - 1);
    if (text.len < CONFIG_KEY_SIZE)
        return err_set(err, -EINVAL,
                       "replicas.key_file: %s must hold at least %d random characters", path,
                       CONFIG_KEY_SIZE);
    crypto_hash_sha256(config->replicas.key, (unsigned char *)text.data, text.len);
    sodium_memzero(text.data, text.len);
    return 0;
}

static int settle_tls(const struct document *document, struct config *config, struct err *err)
{
    if (!config->tls.cert != !config->tls.key)
        return err_set(err, -EINVAL, "server.tls_cert and server.tls_key go together");
    if (config->replicas.ca_file && !(config->tls.cert && config->replicas.key_file))
        return err_set(err, -EINVAL,
                       "replicas.ca_file needs server.tls_cert and replicas.key_file");
    AUTO_FREE char *folder = document->path ? path_parent(document->path) : NULL;
    char **paths[] = {&config->tls.cert, &config->tls.key, &config->replicas.ca_file};
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        AUTO_FREE char *given = *paths[i];
        *paths[i] = given ? path_absolute(folder, given) : NULL;
    }
    return 0;
}

/* Runs must not read the key, nor change any of the files. */
static void guard_tls(const struct config *config, struct policy *policy)
{
    const char *paths[] = {config->tls.cert, config->tls.key, config->replicas.ca_file};
    for (size_t i = 0; i < COUNT_OF(paths); i++)
        if (paths[i])
            strlist_add_unique(&policy->sources, paths[i]);
    policy->tls_key_file = mem_strdup(config->tls.key);
}

static struct tenant_config *add_tenant(struct config *config, const char *name)
{
    config->tenants =
        mem_resize(config->tenants, config->tenant_count + 1, sizeof *config->tenants);
    struct tenant_config *tenant = &config->tenants[config->tenant_count++];
    *tenant = (struct tenant_config){
        .name = mem_strdup(name),
        .quota = {.max_concurrent = name ? 4 : config->max_concurrent,
                  .max_queued = name ? 64 : config->connections.max,
                  .runs_per_minute = UNLIMITED,
                  .max_sessions = config->sessions.max,
                  .max_buffered_bytes = 2 * config->max_body_bytes},
    };
    return tenant;
}

static int load_sources(const struct policy_sources *sources, const struct config *config,
                        struct policy **out, struct err *err)
{
    int rc = policy_load(sources, out, err);
    if (rc == 0)
        guard_tls(config, *out);
    if (rc == 0 && config->replicas.key_file) {
        strlist_add_unique(&(*out)->sources, config->replicas.key_file);
        (*out)->replica_key_file = mem_strdup(config->replicas.key_file);
    }
    return rc;
}

static int add_template(struct tenant_config *tenant, const char *name, const struct policy *policy,
                        struct err *err)
{
    tenant->templates =
        mem_resize(tenant->templates, tenant->template_count + 1, sizeof *tenant->templates);
    struct template_config *added = &tenant->templates[tenant->template_count++];
    *added = (struct template_config){mem_strdup(name), policy_copy(policy)};
    added->policy->user_home = true;
    return policy_seal(added->policy, err);
}

static int load_templates(struct policy_sources sources, const struct config *config, json_t *map,
                          struct tenant_config *tenant, struct err *err)
{
    if (map && !json_is_object(map)) {
        err_set(err, -EINVAL, "templates must be a map of names to policies");
        return document_blame(sources.config, map, NULL, err);
    }
    const char *name;
    json_t *keys;
    json_object_foreach(map, name, keys)
    {
        AUTO_POLICY policy = NULL;
        sources.template = keys;
        if (load_sources(&sources, config, &policy, err) < 0 ||
            add_template(tenant, name, policy, err) < 0)
            return -EINVAL;
        if (!*name || !text_same(policy->snapshots.dir, tenant->policy->snapshots.dir)) {
            err_set(err, -EINVAL,
                    "a template needs a name, and can't have a snapshots.dir of its own");
            return document_blame(sources.config, map, name, err);
        }
    }
    return add_template(tenant, NULL, tenant->policy, err);
}

/* NULL if it is missing or null. */
static json_t *find_member(json_t *map, const char *wanted)
{
    const char *name;
    json_t *value, *found = NULL;
    json_object_foreach(map, name, value) if (spelling_same(name, wanted) && !json_is_null(value))
        found = value;
    return found;
}

static int load_policy(const struct document *document, const struct policy_sources *flags,
                       const struct config *config, json_t *map, struct tenant_config *tenant,
                       struct err *err)
{
    struct policy_sources sources = *flags;
    sources.config = document;
    sources.defaults = document ? document->root : NULL;
    sources.overrides = find_member(map, "policy");
    int rc = load_sources(&sources, config, &tenant->policy, err);
    return rc < 0 ? rc
                  : load_templates(sources, config, find_member(map, "templates"), tenant, err);
}

bool config_is_tenant_name(const char *name)
{
    for (const char *c = name; *c; c++)
        if (!isalnum((unsigned char)*c) && !strchr("._-", *c))
            return false;
    return isalnum((unsigned char)*name) && strlen(name) <= CONFIG_TENANT_NAME_MAX;
}

static int check_tenant(const struct config *config, const struct tenant_config *tenant,
                        struct err *err)
{
    if (!config_is_tenant_name(tenant->name))
        return err_set(err, -EINVAL,
                       "a tenant's name is up to %d letters, digits, '.', '_' and '-'",
                       CONFIG_TENANT_NAME_MAX);
    if (!tenant->token_hashes.count)
        return err_set(err, -EINVAL,
                       "tenant %s has no token_sha256; make one with `fumehood token %s`",
                       tenant->name, tenant->name);
    for (const struct tenant_config *other = config->tenants; other != tenant; other++)
        for (size_t i = 0; i < tenant->token_hashes.count; i++)
            if (strlist_has(&other->token_hashes, tenant->token_hashes.items[i]))
                return err_set(err, -EINVAL, "tenants %s and %s share a token", other->name,
                               tenant->name);
    return 0;
}

static int read_tenants(const struct document *document, const struct policy_sources *flags,
                        json_t *tenants, struct config *config, struct err *err)
{
    if (!json_object_size(tenants)) {
        err_set(err, -EINVAL, "tenants must be a map with at least one tenant");
        return document_blame(document, tenants, NULL, err);
    }
    const char *name;
    json_t *map;
    json_object_foreach(tenants, name, map)
    {
        struct tenant_config *tenant = add_tenant(config, name);
        int rc = config_keys_read_tenant(document, map, tenant, err);
        if (rc == 0 && check_tenant(config, tenant, err) < 0)
            rc = document_blame(document, tenants, name, err);
        if (rc == 0)
            rc = load_policy(document, flags, config, map, tenant, err);
        if (rc < 0)
            return rc;
    }
    config->has_tokens = true;
    return 0;
}

static uint64_t for_each_processor(uint64_t each, uint64_t at_least)
{
    long processors = sysconf(_SC_NPROCESSORS_ONLN);
    uint64_t total = processors > 0 ? each * (uint64_t)processors : 0;
    return total > at_least ? total : at_least;
}

static void set_defaults(struct config *config)
{
    *config = (struct config){
        .connections = {.max = 1024,
                        .client_timeout_ms = 10 * SECOND_MS,
                        .idle_timeout_ms = 75 * SECOND_MS},
        .max_body_bytes = 64 * MIB,
        .max_concurrent = for_each_processor(4, 16),
        .socket_mode = 0600,
        .replicas = {.upgrade_window_ms = 3600 * SECOND_MS},
        .rotate = {.after_ms = DAY_MS, .runs = UNLIMITED},
        .drain = {.timeout_ms = UNLIMITED},
        .sessions = {SESSION_DEFAULT_MAX, (uint64_t)SESSION_DEFAULT_IDLE_MS,
                     (uint64_t)SESSION_DEFAULT_AGE_MS, .max_paused = 4096,
                     .paused_age_ms = 30 * DAY_MS},
    };
}

static int read_document(struct document *document, const struct policy_sources *flags,
                         bool with_keys, struct config *config, struct err *err)
{
    json_auto_t *ours = json_object();
    int rc = document ? config_keys_take(document, config, ours, err) : 0;
    if (rc == 0 && document && with_keys)
        rc = read_replica_key(document, config, err);
    if (rc == 0 && document)
        rc = settle_tls(document, config, err);
    if (rc < 0)
        return rc;
    json_t *tenants = json_object_get(ours, "tenants");
    if (tenants)
        return read_tenants(document, flags, tenants, config, err);
    if (config->socket_mode != 0600)
        return err_set(err, -EINVAL,
                       "server.socket_mode needs tenants: without tokens, a socket is its owner's");
    return load_policy(document, flags, config, NULL, add_tenant(config, NULL), err);
}

static void keep_secrets_from_all(struct config *config, const struct policy *owner)
{
    for (size_t i = 0; owner->secret_count && i < config->tenant_count; i++) {
        struct tenant_config *tenant = &config->tenants[i];
        secrets_keep_from(tenant->policy, owner);
        for (size_t j = 0; j < tenant->template_count; j++)
            secrets_keep_from(tenant->templates[j].policy, owner);
    }
}

/* No policy is to be granted the file or the variable of another's secret. A tenant's own policy is
 * among its templates. */
static void guard_secrets(struct config *config)
{
    for (size_t i = 0; i < config->tenant_count; i++)
        for (size_t j = 0; j < config->tenants[i].template_count; j++)
            keep_secrets_from_all(config, config->tenants[i].templates[j].policy);
}

static int make_config(struct document *document, const struct policy_sources *flags,
                       bool with_keys, struct config *out, struct err *err)
{
    set_defaults(out);
    int rc = read_document(document, flags, with_keys, out, err);
    if (rc == 0 && with_keys)
        guard_secrets(out);
    if (rc < 0)
        config_free(out);
    return rc;
}

int config_from_document(struct document *document, const struct policy_sources *flags,
                         struct config *out, struct err *err)
{
    return make_config(document, flags, true, out, err);
}

int config_inspect(struct document *document, const struct policy_sources *flags,
                   struct config *out, struct err *err)
{
    return make_config(document, flags, false, out, err);
}

int config_load(const char *path, const struct policy_sources *flags, struct config *out,
                struct err *err)
{
    AUTO_DOCUMENT document = {0};
    int rc = path ? document_load(path, &document, err) : 0;
    return rc < 0 ? rc : config_from_document(path ? &document : NULL, flags, out, err);
}

void config_private(struct config *out)
{
    set_defaults(out);
    out->connections.max = 64 * KIB;
    out->connections.client_timeout_ms = out->connections.idle_timeout_ms = UNLIMITED;
    out->max_body_bytes = GIB;
    out->max_concurrent = for_each_processor(8, 64);
    out->sessions.max = 256;
    out->sessions.idle_ms = out->sessions.age_ms = UNLIMITED;
    add_tenant(out, NULL)->quota.max_buffered_bytes = UNLIMITED;
}

void config_for_owner(struct policy *policy, struct config *out)
{
    set_defaults(out);
    out->max_concurrent = for_each_processor(8, 64);
    add_tenant(out, NULL)->policy = policy_hold(policy);
}

static void free_templates(const struct tenant_config *tenant)
{
    for (size_t i = 0; i < tenant->template_count; i++) {
        free(tenant->templates[i].name);
        policy_release(tenant->templates[i].policy);
    }
    free(tenant->templates);
}

void config_free(struct config *config)
{
    for (size_t i = 0; i < config->tenant_count; i++) {
        free(config->tenants[i].name);
        strlist_free(&config->tenants[i].token_hashes);
        policy_release(config->tenants[i].policy);
        free_templates(&config->tenants[i]);
    }
    free(config->tenants);
    strlist_free(&config->allowed_origins);
    strlist_free(&config->metrics_token_hashes);
    free(config->replicas.key_file);
    free(config->replicas.ca_file);
    free(config->tls.cert);
    free(config->tls.key);
    sodium_memzero(config, sizeof *config);
}
